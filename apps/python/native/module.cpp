#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "shoal/engine/version.h"

namespace shoal::python {
namespace {

// File names and cells may be in any encoding. An assignment comes from Python, and not from `--set`.
void raise(const char* type, std::string_view message) {
  constexpr std::string_view kFlag = "--set ";
  message.remove_prefix(message.starts_with(kFlag) ? kFlag.size() : 0);
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), count_of(message), "backslashreplace"));
  PyErr_SetObject(nb::module_::import_("shoal._errors").attr(type).ptr(), text.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const InputError& error) {
    raise("InputError", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  }
}

void bind_runtime(nb::module_& module) {
  nb::class_<Site>(module, "Site").def_prop_ro("name", &Site::name).def_prop_ro("stream", &Site::stream);
  module.def("site_of_ranks", &site_of_ranks, nb::rv_policy::reference);
  module.def("rank", [] { return world().all().rank(); });
  module.def("size", [] { return world().all().size(); });
  module.def("meet", &meet);
  module.def("await_all", &await_all);
  module.def("most_of", &most_of);
  module.def("text_of_first_rank", &text_of_first_rank);
  module.def("leave", &leave);
  module.def("version", &version);
}

}  // namespace
}  // namespace shoal::python

NB_MODULE(_native, module) {
  using namespace shoal::python;
  // Objects in a traceback or a cycle are alive at the end, and that is no fault.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(translate);
  bind_runtime(module);
  bind_jobs(module);
  bind_layers(module);
  bind_holder(module);
  bind_batches(module);
  bind_training(module);
  bind_models(module);
  bind_embeddings(module);
  bind_predictors(module);
  bind_mesh(module);
  bind_operations(module);
}
