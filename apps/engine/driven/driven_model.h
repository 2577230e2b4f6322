#pragma once

#include "shoal/engine/driven/batch_reader.h"
#include "shoal/engine/driven/lineage.h"
#include "shoal/engine/driven/step_guard.h"
#include "shoal/engine/metrics.h"
#include "shoal/engine/model.h"
#include "shoal/framework/batch_builder.h"

namespace shoal {

// A job's model of rows, whose caller brings the batches. Each rank brings some rows, or none, and the result
// is that of one rank with all of them. Everything is collective.
class DrivenModel {
 public:
  using Rows = std::shared_ptr<const ColumnarData>;

  // `start` is a step folder of this job, or empty.
  DrivenModel(Context& context, Job job, const std::filesystem::path& start);

  // Before the first step: takes the mean and deviation of standardised numbers from these rows.
  void measure(Rows sample) { reader_->read(std::move(sample), BatchReader::Use::sample); }
  // Does not wait for the device. A batch with no rows is no step.
  void train(Rows batch);
  // Of the steps since the last call.
  std::vector<double> take_losses();
  Index step() const { return step_; }

  // Every rank brings as many. They come all at once, as an AUC may need several passes.
  Metrics evaluate(const std::vector<Rows>& all);
  // For each of this rank's rows, a probability or a prediction for each loss.
  std::vector<float> predict(Rows batch);

  std::filesystem::path save(const std::filesystem::path& run_folder);

  const Job& job() const { return job_; }
  Model& model();

 private:
  void load(const std::filesystem::path& start);
  void collect_losses();

  Context& context_;
  Job job_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<BatchReader> reader_;
  std::unique_ptr<BatchBuilder> for_training_, for_scoring_;
  Spellings spellings_;
  Lineage lineage_;
  StepGuard guard_;
  Index step_ = 0;
  Index collected_step_ = 0;
  std::vector<double> losses_;
};

}  // namespace shoal
