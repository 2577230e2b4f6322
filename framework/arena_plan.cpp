#include "shoal/framework/arena_plan.h"

#include <algorithm>
#include <limits>

namespace shoal {
namespace {

Index rows_needed(const Batch& batch, const Lifetimes::Buffer& buffer) {
  Index most = 0;
  for (const BatchSlice& slice : batch.in(buffer.space.view)->slices) {
    const Extent rows = rows_in(slice, buffer.space);
    most = std::max(most, buffer.is_whole ? rows.end : rows.size());
  }
  return most;
}

}  // namespace

ArenaPlan::ArenaPlan(const GraphData& graph)
    : lifetimes_(find_lifetimes(graph)), rows_(lifetimes_.buffers.size()), in_flight_(graph.chunks(), 1) {
  plan();
}

bool ArenaPlan::make_room(const Batch& batch, std::span<const Index> in_flight) {
  bool fits = has_micro_batches_ || batch.slices.size() <= 1;
  has_micro_batches_ = has_micro_batches_ || batch.slices.size() > 1;
  for (std::size_t chunk = 0; chunk < in_flight.size(); ++chunk) {
    fits = fits && in_flight[chunk] <= in_flight_[chunk];
    in_flight_[chunk] = std::max(in_flight_[chunk], in_flight[chunk]);
  }
  for (std::size_t index = 0; index < rows_.size(); ++index) {
    if (const Index rows = rows_needed(batch, lifetimes_.buffers[index]); rows > rows_[index]) {
      rows_[index] = rows + rows / 8;
      fits = false;
    }
  }
  if (!fits) {
    plan();
  }
  return !fits;
}

Index ArenaPlan::bytes_of_copy(int buffer) const {
  const Lifetimes::Buffer& shape = lifetimes_.buffers[buffer];
  return shape.parent < 0 ? round_up(rows_[buffer] * padded(shape.width) * size_of(shape.type), 256) : 0;
}

// Once passes of several micro-batches interleave, moments order only the buffers within one pass.
bool ArenaPlan::has_copies(const Lifetimes::Buffer& buffer) const {
  const bool interleaves = has_micro_batches_ && (in_flight_.size() > 1 || in_flight_.front() > 1);
  return interleaves && buffer.outlasts_pass && !buffer.is_whole;
}

void ArenaPlan::plan() {
  std::vector<BufferNeed> needs;
  needs.reserve(rows_.size());
  for (const Lifetimes::Buffer& buffer : lifetimes_.buffers) {
    BufferNeed need{bytes_of_copy(static_cast<int>(needs.size())), buffer.first, buffer.last};
    if (has_copies(buffer) || (buffer.is_whole && has_micro_batches_)) {
      need = {need.bytes * (has_copies(buffer) ? in_flight_[buffer.chunk] : 1), 0,
              std::numeric_limits<int>::max()};
    }
    needs.push_back(need);
  }
  plan_ = plan_buffers(needs);
}

Index ArenaPlan::offset(int buffer, Index micro_batch) const {
  const Lifetimes::Buffer& shape = lifetimes_.buffers[buffer];
  return plan_.offsets[buffer] +
         (has_copies(shape) ? slot(shape.chunk, micro_batch) * bytes_of_copy(buffer) : 0);
}

}  // namespace shoal
