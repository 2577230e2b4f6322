// Reads and writes a shard outside a step, in pieces of bounded size.
#pragma once

#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/embedding/table.h"

namespace shoal {

// Rows on the host, with an entry for each id in every member. Waiting ids have no weights or state.
struct RowsView {
  std::span<const Id> ids;
  std::span<const float> weights;
  std::span<const std::vector<float>> state;
  std::span<const std::int64_t> counts;
  std::span<const std::int64_t> last_seen;
};

// The same, in memory of their own.
struct HostRows {
  std::vector<Id> ids;
  std::vector<float> weights;
  std::vector<std::vector<float>> state;
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> last_seen;

  RowsView view() const { return {ids, weights, state, counts, last_seen}; }
};

// Waits for the device. An id without a row has zeros, and the count IdEntry::kFree. It leaves out the state.
HostRows read_rows(Table& table, std::span<const Id> ids);

// In each of these the ids are distinct. They wait for the device.

// Gives a row with its first values to each id that lacks one.
void add_ids(Table& table, std::span<const Id> ids);
// Adds or overwrites. Where `rows` has no state, counts or times, they are zeros. Returns the ids that had a
// row already.
std::vector<Id> write_rows(Table& table, const RowsView& rows);
// Adds or overwrites weights alone. A row keeps its state and its count; a new one is as if just seen, and no
// longer waits.
void write_weights(Table& table, std::span<const Id> ids, std::span<const float> weights);
void write_waiting(Table& table, const RowsView& waiting);
// Grows the table to this many rows in one go, which is faster than bit by bit.
void expect_rows(Table& table, Index rows);

// A table's weights in fp32, a block of slots at a time, on the device and without waiting for it.
class WeightBlocks {
 public:
  // Row i of `weights` is zeros if slots[i] is kNone, where no id lives.
  using Visitor = std::function<void(Index first_slot, const Tensor& weights, const std::int32_t* slots)>;

  explicit WeightBlocks(Table& table) : table_(table), slots_(table.device()), weights_(table.device()) {}

  void visit(Index block_rows, const Visitor& visitor);

 private:
  Table& table_;
  Array<std::int32_t> slots_;
  TensorBuffer weights_;
};

}  // namespace shoal
