#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/driven/lineage.h"
#include "shoal/engine/driven/step_guard.h"
#include "shoal/engine/table_metrics.h"

namespace shoal {

// Tables under a model of another framework, which brings the ids and the gradients in the device's memory.
// All but the getters are collective, and only queue their work.
class DrivenTables {
 public:
  enum class Pooling : std::uint8_t { none, sum, mean };

  struct FeatureSpec {
    std::string name;
    std::string table;
    Pooling pooling = Pooling::none;
  };

  // One feature's part of a lookup. It must stay as it is until the lookup's work has run.
  struct Input {
    const Id* ids = nullptr;
    Index count = 0;
    const std::int64_t* offsets = nullptr;  // If it pools: where each bag starts, and the last one ends.
    const float* weights = nullptr;         // Optional, if it pools.
  };

  // Pooled features all have `bags` rows, and the others one for each id.
  struct Request {
    Index bags = 0;
    std::vector<Input> inputs;
  };

  // `options` has a job's `seed`, [tables], [optimizer] and [exchange]. `start` is a step folder that has
  // these tables, or empty.
  DrivenTables(Context& context, Options options, std::vector<FeatureSpec> features,
               const std::filesystem::path& start);

  const std::vector<FeatureSpec>& features() const { return features_; }
  Index dim_of(Index feature) const { return dims_[feature]; }
  Index step() const { return step_; }
  // Any use of them may move or clean the rows that the latest lookup has found, so all ranks must call this.
  Embeddings& embeddings();

  // In training it counts the ids, and admits them. Rows are aligned, with padded strides.
  // Returns the lookup's number, from 1.
  Index look_up(const Request& request, std::vector<Tensor> outputs, bool training);
  // Ends the step. The request has the ids of all its lookups. If it is that of one `lookup`, and no other
  // use has come since, they need not be routed again; else that is 0.
  void update(const Request& request, std::vector<Tensor> gradients, Index lookup, double rate_factor);

  // The events since the last call, and the sizes.
  Metrics take_metrics();

  std::filesystem::path save(const std::filesystem::path& run_folder, Index keep);

 private:
  void load(const CheckpointLoader& checkpoint);
  void add_feature(Index number);
  void set_batch(const Request& request);

  Context& context_;
  Options options_;
  std::vector<FeatureSpec> features_;
  std::vector<Index> dims_;
  std::unique_ptr<Embeddings> embeddings_;
  std::unique_ptr<TableMetrics> metrics_;
  Spellings spellings_;
  Lineage lineage_;
  StepGuard guard_;

  Index step_ = 0;
  Index lookups_ = 0;
  bool can_update_ = false;
  Batch batch_;
  std::vector<Tensor> outputs_, gradients_;
  Array<std::int32_t> offsets_;
  Array<std::int32_t> faults_;
  Array<StepFacts> facts_;
};

}  // namespace shoal
