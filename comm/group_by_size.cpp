#include "shoal/comm/group_by_size.h"

#include <algorithm>
#include <map>
#include <optional>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

// How far the bucketing of one element type has come.
struct Progress {
  std::optional<std::size_t> open_bucket;
  Index bytes = 0;
  std::size_t limit = 0;
};

}  // namespace

std::vector<std::vector<Index>> group_by_size(std::span<const SizedValue> values,
                                              std::span<const Index> limits) {
  require(!limits.empty(), "grouping by size needs at least one limit");
  for (const Index limit : limits) {
    require(limit >= 0, "a bucket's limit must be at least 0 bytes, found {}", limit);
  }

  // A bucket takes its place when it opens, which orders the buckets by first index.
  std::vector<std::vector<Index>> buckets;
  std::map<DType, Progress> by_type;
  for (Index i = 0; i < count_of(values); ++i) {
    const SizedValue& value = values[i];
    require(value.elements >= 0, "value {} cannot be grouped, as its size is unknown", i);
    Progress& progress = by_type[value.type];
    if (!progress.open_bucket) {
      progress.open_bucket = buckets.size();
      buckets.emplace_back();
    }
    buckets[*progress.open_bucket].push_back(i);
    progress.bytes += value.elements * size_of(value.type);
    if (progress.bytes >= limits[progress.limit]) {
      progress = {.limit = std::min(progress.limit + 1, limits.size() - 1)};
    }
  }
  return buckets;
}

}  // namespace shoal
