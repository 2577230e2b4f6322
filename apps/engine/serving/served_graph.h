#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/scorer.h"
#include "shoal/engine/serving/node_types.h"
#include "shoal/framework/replay.h"
#include "shoal/layers/moe/mixtures.h"

namespace shoal {

// Runs a program of an exported model, for one thread at a time. Every rank has the whole model, so only
// losses communicate, and the layers that count their rows.
class ServedGraph final : public Scorer {
 public:
  // Only declares the nodes. The context and the program must outlive it.
  ServedGraph(Context& context, const Program& program, TableWidths widths);
  // Ready to run. The model must outlive it too.
  ServedGraph(Context& context, const Program& program, const ServedModel& model);

  // The outputs side by side in fp32, on the device, until the next call; see `OutputLayer`. A cache fetches
  // the rows of the `next` batch meanwhile. Does not wait.
  Tensor score(const Batch& batch, const Batch* next = nullptr);
  // Names each table that has none of the batch's many ids. Waits for the device.
  std::vector<std::string> warn_of_unknown_ids(const Batch& batch) const;
  const std::vector<Index>& output_widths() const { return output_widths_; }

  Graph& graph() override { return graph_; }
  void infer(const Batch& batch) override { score(batch); }
  const RowHeads& row_heads() const override { return row_heads_; }
  Tensor queries() const override { return graph_.pinned(queries_); }
  std::unique_ptr<RankedRows> ranked_rows() override;

 private:
  std::vector<Value> values_named(const std::vector<std::string>& names) const;
  // Without their outputs.
  std::vector<BagLookup> lookups_of(const Batch& batch) const;
  void prefetch(const Batch& batch) const;
  void forward(const Batch& batch, const Batch* next);

  Context& context_;
  const Program& program_;
  const ServedModel* model_ = nullptr;
  PackedFeatures features_;
  RowHeads row_heads_;
  Mixtures mixtures_;
  TensorBuffer results_;
  std::vector<Index> output_widths_;
  Graph graph_;
  std::map<std::string, Value> values_;
  Value queries_;
  Replayer replayer_;
  const Batch* prefetched_ = nullptr;
};

}  // namespace shoal
