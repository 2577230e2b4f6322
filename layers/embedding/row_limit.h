// Evicts exactly the least recently or least frequently used rows of all ranks, so that a full table holds
// the same ids on any number of them.
#pragma once

#include "shoal/layers/embedding/admission.h"
#include "shoal/layers/embedding/row_selection.h"

namespace shoal {

// Scanning a large table in every step would be slow. But a row's key only rises, so one scan sets aside all
// rows up to some bound, and those serve many steps.
struct EvictionPool {
  explicit EvictionPool(Device& device) : slots(device), spare(device) {}

  std::optional<EvictionKey> bound;  // Reset it when rows have come or gone in any other way.
  Index size = 0;
  Array<std::int32_t> slots, spare;
};

// A table that has `count` rows too many, after the admission `step`.
struct Overflow {
  Admission step;
  Index count;
  EvictionPool* pool;
};

class RowLimit {
 public:
  // `owners` works on the host's memory.
  RowLimit(Device& device, Communicator& owners);

  // Collective, and waits for the device. Takes no row of the step, and fails if there are too few others.
  void evict(std::span<const Overflow> tables, Index step);

 private:
  struct Sifting;

  Search search_of(const Overflow& table, const Candidates& candidates) const;
  std::vector<Search> survey_pools(std::span<const Overflow> tables);
  void toggle_use(std::span<const Overflow> tables);
  void extend_pools(std::span<const Overflow> tables);
  void refill_pools(std::span<const Overflow> tables, Index step);
  void sift(std::span<const Overflow> tables, std::span<const Sifting> siftings);
  void take_new_pools(std::span<const Overflow> tables);

  Device& device_;
  bool is_first_;
  RowSelector selector_;
  Array<std::int32_t> tickets_;  // For each table, what a kernel has added to its new pool.
};

}  // namespace shoal
