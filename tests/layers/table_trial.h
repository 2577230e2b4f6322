// Real tables beside the plain ones, which they must agree with.
#pragma once

#include <fmt/core.h>

#include "layers/plain_tables.h"
#include "layers/table_rig.h"
#include "support/devices.h"

namespace shoal::testing {

// Collective over the test program. Null on the other ranks.
Group* first_ranks(int count, Device& device);
// This rank by itself.
Group& lone_group(Device& device);

// Ranks that share a GPU take many milliseconds for an exchange, so they get less to do.
// The sanitizers are about as slow.
inline Index effort(const Device& device, Index usual, Index when_slow) {
#ifdef __SANITIZE_ADDRESS__
  constexpr bool kSanitized = true;
#else
  constexpr bool kSanitized = false;
#endif
  return kSanitized || (device.is_cuda() && world().all().size() > 1) ? when_slow : usual;
}

// The part of a whole table that `lookup` owns.
TableImage owned_part(TableImage whole, const Lookup& lookup);

// Ids, counts and times are equal, and numbers within `tolerance` times one more than their row's largest.
::testing::AssertionResult is_like(const TableImage& got, const TableImage& want, double tolerance);

// No check ends a test early, which would leave the other ranks waiting.
class TableTrial {
 public:
  // A rank whose `group` is null follows with the plain tables alone.
  TableTrial(Device& device, Group* group, const TableSetup& setup, double tolerance = 1e-4);

  void add(Index table, const std::vector<Id>& ids);
  // Compares the answers.
  void take(std::span<const TableStep> steps);
  void take(const TableStep& step) { take({&step, 1}); }
  // Compares what the tables hold, and their figures since the last call.
  void check_tables();
  // Collective over the test program: saves, and loads into new tables on `group`.
  void move_to(Group* group);

  TableRig& rig() { return *rig_; }
  const PlainTables& plain() const { return plain_; }

 private:
  void check_table(Index table, const PlainTables::Events& events,
                   const std::map<std::string, double>& figures);

  Device& device_;
  TableSetup setup_;
  double tolerance_;
  PlainTables plain_;
  std::unique_ptr<TableRig> rig_;
  Index step_ = 0;
};

}  // namespace shoal::testing
