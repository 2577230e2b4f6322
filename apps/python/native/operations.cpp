#include "operations.h"

#include "bindings.h"

namespace shoal::python {

void bind_operations(nanobind::module_& module) {
  bind_positions(module);
  bind_aux_loss(module);
  bind_quantized(module);
}

}  // namespace shoal::python
