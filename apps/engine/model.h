#pragma once

#include "shoal/comm/gradient_buckets.h"
#include "shoal/comm/stage_runner.h"
#include "shoal/engine/context.h"
#include "shoal/engine/job.h"
#include "shoal/engine/loss_history.h"
#include "shoal/engine/scorer.h"
#include "shoal/layers/embedding/embeddings.h"
#include "shoal/layers/loss/retrieval_head.h"
#include "shoal/layers/loss/row_heads.h"
#include "shoal/layers/moe/mixtures.h"
#include "shoal/optim/optimizer.h"

namespace shoal {

// One rank's part of a job's tables, layers and optimizers. Its passes are collective, and queue work on
// the device without waiting for it.
class Model final : public Scorer {
 public:
  // Does not communicate. Refuses a job with a key that nobody knows. In a rehearsal it only
  // declares its layers and tables, and has no passes.
  Model(Context& context, Job& job);

  // Gives a row for each item to every table that keeps every id.
  void set_catalogue(const std::vector<Id>& items, const std::vector<float>& shares) override;

  // Forward, backward and update. On one GPU it replays as a CUDA graph. `next` is the batch of the next
  // step, if there is one.
  void train_step(const Batch& batch, const Batch* next = nullptr);
  // The same without the update. Returns the gradients of each table's rows at their owners.
  std::span<const RowGradients> find_gradients(const Batch& batch);
  void infer(const Batch& batch) override;

  // These wait for the device, and give every rank the same answer.
  std::vector<double> latest_losses(Index step, Index count) const;
  // Whether the squares of the weights, and the output for this batch, are finite.
  bool is_sound(const Batch& batch);

  Graph& graph() override { return graph_; }
  StageRunner& stages() { return stages_; }
  Embeddings& embeddings() { return embeddings_; }
  // As the job has them, where a rehearsal's tables are cut down.
  const std::vector<TableSpec>& table_specs() const { return table_specs_; }
  const UpdateRule& rule() const { return rule_; }
  bool clips() const { return clipper_.active(); }
  DenseOptimizer& optimizer_of(const Parameter& parameter) {
    return dense_[parameter.is_spread() ? 1 : 0].optimizer;
  }
  Mixtures& mixtures() { return mixtures_; }
  // The first loss of a job that retrieves, and all of one that ranks.
  const RetrievalHead& head() const { return heads_.front(); }
  const RowHeads& row_heads() const override { return row_heads_; }
  Tensor queries() const override { return graph_.pinned(head().queries); }
  std::unique_ptr<RankedRows> ranked_rows() override { return ranked_rows_of(*head().items); }
  const std::vector<LoadedLayer>& layers() const { return layers_; }

 private:
  // One for each layout of the parameters.
  struct DensePart {
    DensePart(Context& context, const Graph& graph, const ParameterLayout& parameters,
              const UpdateRule& rule);

    const ParameterLayout& layout;
    const Group& copies;
    DenseOptimizer optimizer;
    GradientBuckets buckets;
  };

  void take_part();
  void prepare(const Batch& batch, bool training, const Batch* next = nullptr);
  void forward_and_backward();
  std::vector<Tensor> counted_gradients() const;
  void update();

  Context& context_;
  Embeddings embeddings_;
  RetrievalHeads heads_;
  RowHeads row_heads_;
  Mixtures mixtures_;
  Graph graph_;
  std::vector<LoadedLayer> layers_;
  StageRunner stages_;
  UpdateRule rule_;
  std::vector<TableSpec> table_specs_;
  std::deque<DensePart> dense_;
  Clipper clipper_;
  std::vector<Tensor> counted_gradients_;
  LossHistory losses_;
  Array<double> squares_;
};

}  // namespace shoal
