#pragma once

#include "shoal/framework/lifetimes.h"

namespace shoal {

// Where the buffers of a rank's graph lie in one block of memory. It only grows.
class ArenaPlan {
 public:
  ArenaPlan() = default;
  explicit ArenaPlan(const GraphData& graph);

  // `in_flight` is, for each chunk, the most micro-batches that are between their forward and their backward.
  // True if the buffers have moved.
  bool make_room(const Batch& batch, std::span<const Index> in_flight);

  const Lifetimes& lifetimes() const { return lifetimes_; }
  Index bytes() const { return plan_.total_bytes; }
  // Micro-batches of a chunk that are in flight together have different slots.
  Index slot(int chunk, Index micro_batch) const { return micro_batch % in_flight_[chunk]; }
  // Of a buffer that is no part of another.
  Index offset(int buffer, Index micro_batch) const;

 private:
  Index bytes_of_copy(int buffer) const;
  bool has_copies(const Lifetimes::Buffer& buffer) const;
  void plan();

  Lifetimes lifetimes_;
  std::vector<Index> rows_;  // By buffer.
  bool has_micro_batches_ = false;
  std::vector<Index> in_flight_;
  BufferPlan plan_;
};

}  // namespace shoal
