// Adds to each token of a jagged batch a vector for its position, and perhaps one for its age.
#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/segments.h"

namespace shoal {

// Which row of each table a token takes. Rows past a table's end are its last.
struct PositionRule {
  bool interleaves_targets = false;  // Each target is two tokens.

  // Without times, positions count from the oldest token, and targets share the one after the history. With
  // them, the targets come first and the history follows, newest first; contextual tokens keep their own.
  const std::int64_t* times = nullptr;        // [tokens]
  const std::int64_t* query_times = nullptr;  // [samples]; optional, in place of each last token's time.
  std::int32_t contextual = 0;
  bool has_log_buckets = false;  // Or else the square root, of the age in increments.
  float increment = 60;          // Seconds.
};

struct PositionTables {
  Tensor positions;
  Tensor times;  // If the rule has times.
};

// y = alpha x + the token's rows. Rows of padding take none.
class Positions {
 public:
  // Messages name the layer.
  Positions(Device& device, bool tuned, std::string layer = "position")
      : device_(device),
        tuned_(tuned),
        layer_(std::move(layer)),
        rows_(device),
        by_position_(device),
        by_time_(device) {}

  void add(const Jagged& jagged, const PositionRule& rule, const PositionTables& tables, float alpha,
           const Tensor& x, const Tensor& y);

  // Follows `add`. It adds to the fp32 `d_tables`, in a fixed order.
  void backward(float alpha, const Tensor& dy, const GradTensor& dx, const PositionTables& d_tables);

 private:
  void require_fit(const Tensor& table, std::string_view noun, const Tensor& x) const;
  void find_input_gradient(float alpha, const Tensor& dy, const GradTensor& dx) const;
  void add_gradient(const std::int32_t* rows, Segments& segments, const Tensor& dy, const Tensor& d_table);

  Device& device_;
  bool tuned_;
  std::string layer_;
  Index reachable_positions_ = 0;
  Array<std::int32_t> rows_;  // Of the positions for all tokens, and then of the times.
  Segments by_position_, by_time_;
};

}  // namespace shoal
