// The parts of `bind_operations`.
#pragma once

#include <nanobind/nanobind.h>

namespace shoal::python {

void bind_positions(nanobind::module_& module);
void bind_aux_loss(nanobind::module_& module);
void bind_quantized(nanobind::module_& module);

}  // namespace shoal::python
