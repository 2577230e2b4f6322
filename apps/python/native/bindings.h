// Each of these adds a part of the module `shoal._native`, which only the package itself calls.
#pragma once

#include <nanobind/nanobind.h>

namespace shoal::python {

void bind_mesh(nanobind::module_& module);
void bind_operations(nanobind::module_& module);

}  // namespace shoal::python
