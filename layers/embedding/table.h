#pragma once

#include "shoal/framework/initializer.h"
#include "shoal/layers/embedding/id_index.h"
#include "shoal/optim/optimizer.h"

namespace shoal {

struct TableSpec {
  std::string name;
  Index dim = 0;
  Initializer initializer;
  UpdateRule rule;
};

// Reads [tables.NAME].
TableSpec read_table_spec(const std::string& name, Options options, const UpdateRule& default_rule);

// Ids on the device, no two alike.
struct DistinctIds {
  const Id* ids = nullptr;
  Index capacity = 0;
  const std::int32_t* live = nullptr;         // How many there are, on the device; null means `capacity`.
  const std::int32_t* occurrences = nullptr;  // Optional.

  SHOAL_HOST_DEVICE bool has(Index i) const { return live == nullptr || i < *live; }
};

// Rows on the host, with an entry for each id in every member.
struct HostRows {
  std::vector<Id> ids;
  std::vector<float> weights;
  std::vector<std::vector<float>> state;
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> last_seen;
};

// One rank's shard of a table: an index from id to slot, and arrays by slot in reserved address space.
// Growing rebuilds the index and moves no row.
class Table {
 public:
  Table(Device& device, TableSpec spec, RandomKey seed);

  const TableSpec& spec() const { return spec_; }
  // Waits for the device.
  Index size() const;
  // Of the first `rows` slots.
  Tensor weights(Index rows) const { return {weights_->data(), rows, spec_.dim, spec_.dim, DType::f32}; }
  IdIndex index() const;

  // Host work before an `admit` that may bring this many new ids. It leaves room for several such steps,
  // and reads the true size only when that might be used up.
  void expect_new_ids(Index count);

  // slots[i] = the slot of id i, or kNone.
  void find(const DistinctIds& ids, std::int32_t* slots) const;
  // The same, but a new id gets a row, and occurrences are counted and stamped with the step.
  void admit(const DistinctIds& ids, const StepFacts* facts, std::int32_t* slots);
  // Row i of the packed `out` = the weights in slots[i], or zeros.
  void gather(const std::int32_t* slots, const std::int32_t* live, const Tensor& out) const;

  void begin_step(const StepFacts* facts) { optimizer_.begin_step(facts); }
  void update(const RowGradients& rows, const ClipFactor& clip);

  // These wait for the device. The ids are distinct.
  void add_ids(std::span<const Id> ids);
  HostRows read_rows(Index first_slot, Index count) const;
  void write_rows(const HostRows& rows);

  struct View;  // What the table's kernels see.

 private:
  View view() const;
  void make_room(Index count, Index steps);
  void grow(Index rows);

  Device& device_;
  TableSpec spec_;
  RandomKey key_;
  Optimizer optimizer_;
  Index most_rows_;
  std::unique_ptr<Reservation> ids_, counts_, last_seen_, weights_;
  std::vector<std::unique_ptr<Reservation>> states_;
  Array<std::uint64_t> cells_;
  Array<std::int32_t> size_;
  Array<std::uint8_t> is_new_;  // For each id of an `admit`.
  Index capacity_ = 0;
  Index size_bound_ = 0;  // What the size may have reached on the device.
};

}  // namespace shoal
