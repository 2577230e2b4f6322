// Finds the key up to which a table has a given number of rows, over all ranks. They sum histograms, so no
// row travels. Several tables are searched in step, and share each launch and each wait for the device.
#pragma once

#include <limits>

#include "shoal/comm/communicator.h"
#include "shoal/layers/embedding/id_map.h"

namespace shoal {

// The order in which rows go: by last sighting or by count, and then by id.
struct EvictionKey {
  std::int64_t score = std::numeric_limits<std::int64_t>::max();
  Id id = std::numeric_limits<Id>::max();

  SHOAL_HOST_DEVICE bool is_at_most(const EvictionKey& other) const {
    return score < other.score || (score == other.score && id <= other.id);
  }
};

// The rows of a list, or of a whole shard, whose keys are at most `bound`.
struct Candidates {
  static constexpr std::int64_t kInUse = std::int64_t{1} << 62;  // Set in the count of a row that may not go.

  const IdEntry* entries = nullptr;
  bool by_count = false;
  const std::int32_t* slots = nullptr;  // Null for all.
  Index length = 0;
  EvictionKey bound;

  SHOAL_HOST_DEVICE std::int32_t slot(Index i) const {
    return slots == nullptr ? static_cast<std::int32_t>(i) : slots[i];
  }

  SHOAL_HOST_DEVICE EvictionKey key(const IdEntry& entry) const {
    return {by_count ? entry.count & ~kInUse : entry.last_seen, entry.id};
  }

  SHOAL_HOST_DEVICE bool includes(const IdEntry& entry) const {
    return entry.count != IdEntry::kFree && key(entry).is_at_most(bound);
  }

  SHOAL_HOST_DEVICE bool may_go(const IdEntry& entry) const {
    return includes(entry) && (entry.count & kInUse) == 0;
  }
};

// A search first settles the score, and then looks at the ids that have it.
struct Search {
  Candidates candidates;
  bool by_id = false;
  std::int64_t score = 0;
  // So many rows that may go have their score, or id, in this range. The first `wanted` of them are sought.
  Index count = 0;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  Index wanted = 0;

  // Whether candidate i takes part; if so, `value` is what the search looks at.
  SHOAL_HOST_DEVICE bool competes(Index i, std::int64_t& value) const {
    const IdEntry entry = candidates.entries[candidates.slot(i)];
    value = by_id ? entry.id : candidates.key(entry).score;
    return candidates.may_go(entry) && (!by_id || candidates.key(entry).score == score);
  }

  // After `RowSelector::narrow`.
  EvictionKey result() const;
};

// Both calls are collective, and wait for the device.
class RowSelector {
 public:
  RowSelector(Device& device, Communicator& owners) : device_(device), owners_(owners), tallies_(device) {}

  // Finds the count and the range of each.
  void survey(std::span<Search* const> searches);
  // After a survey: narrows each range until it holds the wanted rows and no others.
  void narrow(std::span<Search* const> searches);

 private:
  void narrow_once(std::span<Search* const> searches);

  Device& device_;
  Communicator& owners_;
  Array<std::int64_t> tallies_;
};

}  // namespace shoal
