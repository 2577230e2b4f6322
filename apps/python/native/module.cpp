#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "shoal/engine/version.h"

namespace shoal::python {
namespace {

// File names and cells may be in any encoding.
void raise(bool is_bad_input, std::string_view message) {
  const nb::object error = nb::module_::import_("shoal._errors")
                               .attr("from_engine")(is_bad_input, nb::bytes(message.data(), message.size()));
  PyErr_SetObject(error.type().ptr(), error.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const InputError& error) {
    raise(true, error.what());
  } catch (const Error& error) {
    raise(false, error.what());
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
  module.def("texts_of_all", &texts_of_all);
  module.def("end_other_calls", &end_other_calls);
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
