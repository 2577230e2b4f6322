#pragma once

#include <array>
#include <optional>

#include "shoal/framework/initializer.h"
#include "shoal/optim/update_rule.h"

namespace shoal {

enum class Sharding : std::uint8_t { modulo, hashed, replicated };
inline constexpr std::array kShardingNames{"modulo", "hashed", "replicated"};

// The rank that holds an id's row. Of a replicated table every rank has a copy, and this one speaks for it.
SHOAL_HOST_DEVICE int owner_of(Id id, int ranks, Sharding sharding) {
  if (sharding == Sharding::replicated) {
    return 0;
  }
  if (sharding == Sharding::hashed) {
    // Not the hash that indexes use, or a shard's ids would crowd into a part of its index.
    return static_cast<int>(scale_to(mix64(~static_cast<std::uint64_t>(id) * 3), ranks));
  }
  const auto remainder = static_cast<int>(id % ranks);
  return remainder < 0 ? remainder + ranks : remainder;
}

// [tables.NAME] of a job. docs/tables.md describes the keys.
struct TableSpec {
  enum class Clock : std::uint8_t { step, data, wall };
  enum class OnFull : std::uint8_t { error, lru, lfu };

  std::string name;
  Index dim = 0;
  Initializer initializer;
  UpdateRule rule;

  DType precision = DType::f32;
  bool frozen = false;
  std::string start_from;

  Sharding sharding = Sharding::modulo;
  bool chooses_sharding = false;
  std::optional<Index> expected_rows;  // Only for that choice, and for plans.
  DType wire = DType::f32;
  Index cache_rows = 0;  // If not 0, the rows live on the host.

  Index admit_count = 1;
  Index sketch_bytes = 0;  // If not 0, a sketch counts in place of exact counters.

  std::optional<Index> evict_after;  // In steps or seconds, as the clock counts.
  Clock clock = Clock::step;
  Index evict_every = 1000;
  std::optional<Index> max_rows;
  OnFull on_full = OnFull::error;

  bool keeps_every_id() const { return admit_count == 1 && !evict_after && !max_rows && !frozen; }
  std::vector<std::string> state_names() const {
    return frozen ? std::vector<std::string>{} : rule.state_names();
  }
};

TableSpec read_table_spec(const std::string& name, Options options, const UpdateRule& default_rule);

}  // namespace shoal
