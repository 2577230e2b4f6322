// `shoal.Model`.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "batches.h"
#include "bindings.h"
#include "holder.h"
#include "shoal/engine/agreement.h"
#include "shoal/engine/driven/driven_model.h"
#include "shoal/engine/saved_run.h"
#include "shoal/io/metric_log.h"

namespace shoal::python {
namespace {

using Path = std::filesystem::path;

class BoundModel final : public Holder {
 public:
  BoundModel(Site& site, const Options& options) : model_(site) {
    const Options keys = options.clone();
    Communicator& ranks = world().all();
    run_together(site, [&] { start(ranks, {}, [&] { return Job(keys); }); });
  }

  BoundModel(Site& site, const Path& checkpoint, const std::vector<std::string>& assignments) : model_(site) {
    Communicator& ranks = world().all();
    run_together(site, [&] {
      const Path folder = resolve_checkpoint(ranks, checkpoint);
      start(ranks, folder,
            [&] { return saved_job(ranks.size(), read_run_state(folder), folder.string(), assignments); });
    });
  }

  Site& site() const override { return model_.site(); }
  Model& model() override { return model_->model(); }

  Index steps() const { return model_->step(); }
  const std::vector<std::string>& outputs() const { return outputs_; }

  void measure(const LentBatch& sample) {
    run_together(site(), [&] { model_->measure(sample.data()); });
  }

  void train(const LentBatch& batch) {
    run_together(site(), [&] { model_->train(batch.data()); });
  }

  std::vector<double> take_losses() {
    std::vector<double> losses;
    run_together(site(), [&] { losses = model_->take_losses(); });
    return losses;
  }

  std::string evaluate(const std::vector<const LentBatch*>& batches) {
    std::vector<DrivenModel::Rows> rows;
    std::ranges::transform(batches, std::back_inserter(rows), &LentBatch::data);
    std::string line;
    run_together(site(),
                 [&] { line = MetricLog::format_line(model_->step(), "test", model_->evaluate(rows)); });
    return line;
  }

  nb::object predict(const LentBatch& batch) {
    std::vector<float> scores;
    run_together(site(), [&] { scores = model_->predict(batch.data()); });
    const std::size_t rows = scores.size() / outputs_.size();
    return to_numpy(std::move(scores), {rows, outputs_.size()});
  }

  Path save(const Path& folder) {
    Path step_folder;
    run_together(site(), [&] {
      await_saving();
      step_folder = model_->save(folder);
    });
    return step_folder;
  }

 private:
  void start(Communicator& ranks, const Path& checkpoint, const std::function<Job()>& read_job) {
    await_saving();
    std::unique_ptr<Job> job;
    collectively(ranks, [&] { job = std::make_unique<Job>(read_job()); });
    require_same_keys(ranks, *job);
    model_.emplace(site().context(job->mesh), *job, checkpoint);
    std::ranges::transform(model().row_heads(), std::back_inserter(outputs_), &RowHead::name);
  }

  OnSite<DrivenModel> model_;
  std::vector<std::string> outputs_;
};

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<BoundModel, Holder>(module, "Model")
      .def(nb::init<Site&, const Options&>())
      .def(nb::init<Site&, const Path&, const std::vector<std::string>&>())
      .def("steps", &BoundModel::steps)
      .def("outputs", &BoundModel::outputs)
      .def("measure", &BoundModel::measure)
      .def("train", &BoundModel::train)
      .def("take_losses", &BoundModel::take_losses)
      .def("evaluate", &BoundModel::evaluate)
      .def("predict", &BoundModel::predict)
      .def("save", &BoundModel::save);
}

}  // namespace shoal::python
