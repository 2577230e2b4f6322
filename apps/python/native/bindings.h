// Each of these adds a part of the module `shoal._native`, which only the package itself calls.
#pragma once

#include <nanobind/nanobind.h>

namespace shoal::python {

void bind_jobs(nanobind::module_& module);
void bind_layers(nanobind::module_& module);
void bind_holder(nanobind::module_& module);
void bind_batches(nanobind::module_& module);
void bind_training(nanobind::module_& module);
void bind_models(nanobind::module_& module);
void bind_embeddings(nanobind::module_& module);
void bind_predictors(nanobind::module_& module);
void bind_mesh(nanobind::module_& module);
void bind_operations(nanobind::module_& module);

}  // namespace shoal::python
