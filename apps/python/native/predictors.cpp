// `shoal.Predictor`, whose calls take no turn, so that several threads' run side by side.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "batches.h"
#include "bindings.h"
#include "holder.h"
#include "shoal/engine/serving/requests.h"

namespace shoal::python {
namespace {

using History = Predictor::History;

template <class Work>
auto with_our_errors(const Work& work) {
  try {
    return work();
  } catch (const std::invalid_argument& error) {
    throw InputError(error.what());
  }
}

class BoundPredictor {
 public:
  BoundPredictor(const std::filesystem::path& model, bool use_gpu, int threads, Index cache_rows)
      : predictor_(site_of_own(use_gpu ? 0 : CurrentGpu::kNone)) {
    const Predictor::Settings settings{
        .use_gpu = use_gpu, .threads_per_request = threads, .cache_rows = cache_rows};
    run_alone(predictor_.site(), [&] {
      await_saving();
      with_our_errors([&] { predictor_.emplace(model, settings); });
    });
  }

  const Predictor& get() const { return *predictor_; }

  template <class Work>
  auto ask(const Work& work) const {
    const WithoutGil without_gil;
    const CurrentGpu current(predictor_.site().gpu());
    return with_our_errors([&] { return work(*predictor_); });
  }

  template <class Work>
  nb::object ask_for_numbers(const Work& work) const {
    std::vector<float> numbers = ask(work);
    const std::size_t width = std::max<std::size_t>(predictor_->outputs().size(), 1);
    const std::size_t rows = numbers.size() / width;
    return to_numpy(std::move(numbers), {rows, width});
  }

 private:
  OnSite<Predictor> predictor_;
};

nb::object score(const BoundPredictor& bound, const LentBatch& batch) {
  return bound.ask_for_numbers(
      [&](const Predictor& predictor) { return BatchPredictions::score(predictor, batch.data()); });
}

nb::object rank(const BoundPredictor& bound, const History& history, const Predictor::Columns& candidates) {
  return bound.ask_for_numbers(
      [&](const Predictor& predictor) { return predictor.score(history, candidates); });
}

nb::object encode(const BoundPredictor& bound, const History& history) {
  return bound.ask_for_numbers([&](const Predictor& predictor) { return predictor.encode(history); });
}

nb::list retrieve(const BoundPredictor& bound, const History& history, int count) {
  const std::vector<Predictor::Item> items =
      bound.ask([&](const Predictor& predictor) { return predictor.retrieve(history, count); });
  nb::list pairs;
  for (const Predictor::Item& item : items) {
    pairs.append(nb::make_tuple(nb::bytes(item.id.data(), item.id.size()), item.score));
  }
  return pairs;
}

}  // namespace

void bind_predictors(nb::module_& module) {
  nb::class_<History>(module, "History")
      .def(nb::init<std::string, Predictor::Columns, std::optional<std::int64_t>>(), nb::arg(), nb::arg(),
           nb::arg().none());
  nb::class_<BoundPredictor>(module, "Predictor")
      .def(nb::init<const std::filesystem::path&, bool, int, Index>())
      .def("task", [](const BoundPredictor& bound) { return static_cast<int>(bound.get().task()); })
      .def("inputs", [](const BoundPredictor& bound) { return bound.get().inputs(); })
      .def("outputs", [](const BoundPredictor& bound) { return bound.get().outputs(); })
      .def("score", &score)
      .def("rank", &rank)
      .def("encode", &encode)
      .def("retrieve", &retrieve);
}

}  // namespace shoal::python
