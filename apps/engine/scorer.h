#pragma once

#include "shoal/engine/ranked_rows.h"
#include "shoal/layers/loss/row_heads.h"

namespace shoal {

// What reading data and evaluating need of a model, whether it trains or has been exported.
class Scorer {
 public:
  Scorer() = default;
  Scorer(const Scorer&) = delete;
  Scorer& operator=(const Scorer&) = delete;
  virtual ~Scorer() = default;

  virtual Graph& graph() = 0;
  // Forward alone, which changes nothing. The graph is left with the values of the last micro-batch.
  virtual void infer(const Batch& batch) = 0;

  // Of a model that ranks.
  virtual const RowHeads& row_heads() const = 0;

  // Of one that retrieves: a query for each token, after `infer`, and this rank's share of the items.
  virtual Tensor queries() const = 0;
  virtual std::unique_ptr<RankedRows> ranked_rows() = 0;
  // Before training.
  virtual void set_catalogue(const std::vector<Id>& /*items*/, const std::vector<float>& /*shares*/) {}
};

}  // namespace shoal
