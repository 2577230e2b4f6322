#include <bit>

#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/sort.h"
#include "shoal/layers/embedding/deduplicator.h"

namespace shoal {
namespace {

using Cell = Deduplicator::Cell;

// A scratch hash set whose cells name a position that holds the id, so that no id is reserved.
struct ClaimCells {
  const Id* ids;
  const std::int32_t* occurrences;
  Cell* cells;
  std::uint64_t mask;
  std::int32_t* cell_of;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    if (occurrences[p] == kNone) {
      cell_of[p] = kNone;
      return;
    }
    const auto position = static_cast<std::int32_t>(p);
    for (std::uint64_t place = mix64(static_cast<std::uint64_t>(ids[p]));; ++place) {
      Cell& cell = cells[place & mask];
      std::int32_t holder = atomic_load(&cell.first_position);
      if (holder == kNone) {
        holder = atomic_exchange_if(&cell.first_position, kNone, position);
      }
      if (holder != kNone && ids[holder] != ids[p]) {
        continue;
      }
      if (position < holder) {
        atomic_min(&cell.first_position, position);
      }
      if (occurrences[p] > 0) {
        atomic_add(&cell.occurrences, occurrences[p]);
      }
      cell_of[p] = static_cast<std::int32_t>(place & mask);
      return;
    }
  }
};

struct MarkFirsts {
  const Cell* cells;
  const std::int32_t* cell_of;
  std::int32_t* is_first;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    is_first[p] = cell_of[p] != kNone && cells[cell_of[p]].first_position == p ? 1 : 0;
  }
};

struct NumberIds {
  const Id* ids;
  Index count;
  const Cell* cells;
  const std::int32_t* firsts_so_far;
  std::int32_t* index_of;  // Comes in as the cell of each position.
  Id* distinct_ids;
  std::int32_t* distinct_occurrences;
  std::int32_t* live;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    if (p + 1 == count) {
      *live = firsts_so_far[p];
    }
    if (index_of[p] == kNone) {
      return;
    }
    const Cell cell = cells[index_of[p]];
    const std::int32_t index = firsts_so_far[cell.first_position] - 1;
    index_of[p] = index;
    if (cell.first_position == p) {
      distinct_ids[index] = ids[p];
      distinct_occurrences[index] = cell.occurrences + 1;
    }
  }
};

}  // namespace

Deduplicator::Deduplicator(Device& device)
    : device_(device),
      cells_(device),
      firsts_so_far_(device),
      index_of_(device),
      ids_(device),
      occurrences_(device),
      live_(device, 1) {}

void Deduplicator::run(const Id* ids, const std::int32_t* occurrences, Index count, Index most_distinct) {
  require(count <= Index{1} << 30,
          "a rank would look up {} ids in one step, and the limit is 2^30; lower train.batch_size", count);
  const Index capacity = smaller(count, most_distinct);
  ids_.resize(capacity);
  occurrences_.resize(capacity);
  index_of_.resize(count);
  if (count == 0) {
    live_.fill_bytes(0);
    return;
  }
  const std::uint64_t cells = std::bit_ceil(static_cast<std::uint64_t>(2 * capacity));
  cells_.resize(static_cast<Index>(cells));
  cells_.fill_bytes(0xff);
  std::int32_t* firsts = firsts_so_far_.resize(count);
  for_each(device_, count, ClaimCells{ids, occurrences, cells_.data(), cells - 1, index_of()});
  for_each(device_, count, MarkFirsts{cells_.data(), index_of(), firsts});
  inclusive_scan(device_, firsts, firsts, count);
  for_each(device_, count,
           NumberIds{ids, count, cells_.data(), firsts, index_of(), ids_.data(), occurrences_.data(),
                     live_.data()});
}

}  // namespace shoal
