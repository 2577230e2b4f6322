// Plugins, and the reference of layers and keys.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "runtime.h"
#include "shoal/engine/plugins.h"
#include "shoal/engine/reference/reference.h"

namespace shoal::python {
namespace {

void load(const std::filesystem::path& file) {
  run_alone(site_of_own(), [&] { load_plugin(file); });
}

std::string describe(std::string (*reference)(ReferenceFormat, std::string_view)) {
  std::string json;
  run_alone(site_of_own(), [&] { json = reference(ReferenceFormat::json, {}); });
  return json;
}

}  // namespace

void bind_layers(nanobind::module_& module) {
  module.def("load_plugin", &load);
  module.def("load_plugins_of_environment", &load_plugins_of_environment);
  module.def("layers", [] { return describe(layer_reference); });
  module.def("keys", [] { return describe(key_reference); });
}

}  // namespace shoal::python
