#pragma once

#include "shoal/engine/serving/served_graph.h"
#include "shoal/framework/batch_builder.h"
#include "shoal/io/row_finishing.h"

namespace shoal {

// Scores finished rows.
class RowScorer {
 public:
  // All must outlive it.
  RowScorer(Context& context, const Program& program, const ServedModel& model)
      : graph_(context, program, model),
        builder_(context.device(), graph_.graph().schema(), context.is_on_gpus()) {}

  // Valid until the second call after this one.
  const Batch& pack(const RowBlock& rows) { return builder_.build(rows, BatchShare(rows.rows), {}); }
  // As in `ServedGraph`.
  Tensor score(const Batch& batch, const Batch* next = nullptr) { return graph_.score(batch, next); }
  std::vector<std::string> warn_of_unknown_ids(const Batch& batch) const {
    return graph_.warn_of_unknown_ids(batch);
  }
  const std::vector<Index>& output_widths() const { return graph_.output_widths(); }

 private:
  ServedGraph graph_;
  BatchBuilder builder_;
};

// With the model's moments and side tables.
std::unique_ptr<RowFinisher> finisher_of(const Program& program, const Description& description);

}  // namespace shoal
