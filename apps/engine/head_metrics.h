#pragma once

#include <memory>
#include <optional>

#include "shoal/comm/communicator.h"
#include "shoal/engine/metrics.h"
#include "shoal/layers/loss/row_heads.h"

namespace shoal {

// This rank's rows of one batch, as one head sees them.
struct ScoredRows {
  std::vector<float> outputs;             // One for each row; for `in_batch` two.
  std::vector<float> targets;             // None for `in_batch`.
  std::vector<float> weights;             // One for each row.
  std::vector<std::optional<Id>> groups;  // Only for grouped metrics. A row may be in none.
};

// The metrics of one head, over the rows of all ranks.
class HeadMetrics {
 public:
  struct Choices {
    bool grouped = false;      // Of `binary`.
    std::vector<Index> top_k;  // Of `in_batch`.
  };

  virtual ~HeadMetrics() = default;

  // Both are collective. `finish_pass` is false if the same rows must be added once more.
  virtual void add(const ScoredRows& rows) = 0;
  virtual bool finish_pass() = 0;

  // What is not defined, such as anything before the first pass, is NaN.
  virtual Metrics metrics() const = 0;
  // The mean of what training minimises.
  virtual double loss() const = 0;
  // Whether any row had a weight.
  virtual bool has_rows() const = 0;
};

// Does not communicate.
std::unique_ptr<HeadMetrics> make_head_metrics(RowHead::Kind kind, const HeadMetrics::Choices& choices,
                                               Communicator& ranks);

}  // namespace shoal
