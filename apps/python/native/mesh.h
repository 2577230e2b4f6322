// The parts of `bind_mesh` that have files of their own.
#pragma once

#include <nanobind/nanobind.h>

namespace shoal::python {

void bind_reshard(nanobind::module_& module);
void bind_graphs(nanobind::module_& module);

}  // namespace shoal::python
