#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/framework/sort.h"
#include "shoal/layers/embedding/deduplicator.h"

namespace shoal {
namespace {

using Cell = Deduplicator::Cell;

constexpr Index kCellsPerId = 2;
// Threads of a CPU that share a list fight over the cells of its hot ids.
constexpr Index kClaimGrain = 16384;
// A GPU starts a whole list at once, and all positions of a hot id would fight for its cell. So on long lists
// a few go first.
constexpr Index kVanguard = 2048;

// A scratch hash set whose cells name a position that holds the id, so that no id is reserved.
struct ClaimCells {
  const Id* ids;
  const std::int32_t* occurrences;
  Cell* cells;
  Index cell_count;
  std::int32_t* cell_of;
  Index first;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const Index p = first + i;
    if (occurrences[p] == kNone) {
      cell_of[p] = kNone;
      return;
    }
    const auto position = static_cast<std::int32_t>(p);
    const Id id = ids[p];
    Index place = scale_to(mix64(static_cast<std::uint64_t>(id)), cell_count);
    std::int32_t holder = kNone;
    const Company company;
    for (bool seeks = true; company.any(seeks);) {
      if (seeks) {
        // A holder that has since been replaced has the same id.
        holder = cached_load(&cells[place].first_position);
        holder = holder != kNone ? holder : atomic_exchange_if(&cells[place].first_position, kNone, position);
        seeks = holder != kNone && ids[holder] != id;
        place = seeks ? (place + 1 == cell_count ? 0 : place + 1) : place;
      }
    }
    if (position < holder) {
      atomic_min(&cells[place].first_position, position);
    }
    if (occurrences[p] == 1) {
      count_in(&cells[place].occurrences);
    } else if (occurrences[p] > 1) {
      atomic_add(&cells[place].occurrences, occurrences[p]);
    }
    cell_of[p] = static_cast<std::int32_t>(place);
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
  const std::int32_t* firsts_so_far;  // Counted from the start of the first list.
  bool follows_others;
  std::int32_t* index_of;  // Comes in as the cell of each position.
  Id* distinct_ids;
  std::int32_t* distinct_occurrences;
  std::int32_t* first_positions;
  std::int32_t* live;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    const std::int32_t of_others = follows_others ? firsts_so_far[-1] : 0;
    if (p == 0) {
      *live = count == 0 ? 0 : firsts_so_far[count - 1] - of_others;
    }
    if (p == count || index_of[p] == kNone) {
      return;
    }
    const Cell cell = cells[index_of[p]];
    const std::int32_t index = firsts_so_far[cell.first_position] - of_others - 1;
    index_of[p] = index;
    if (cell.first_position == p) {
      distinct_ids[index] = ids[p];
      distinct_occurrences[index] = cell.occurrences + 1;
      first_positions[index] = cell.first_position;
    }
  }
};

struct Reorder {
  DistinctIds distinct;
  const std::int32_t* order;
  Id* ids;
  std::int32_t* occurrences;
  std::int32_t* new_number;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (distinct.has(i)) {
      ids[i] = distinct.ids[order[i]];
      occurrences[i] = distinct.occurrences[order[i]];
      new_number[order[i]] = static_cast<std::int32_t>(i);
    }
  }
};

struct Renumber {
  const std::int32_t* new_number;
  std::int32_t* index_of;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    if (index_of[p] != kNone) {
      index_of[p] = new_number[index_of[p]];
    }
  }
};

}  // namespace

Deduplicator::Deduplicator(Device& device)
    : device_(device),
      ids_(device),
      occurrences_(device),
      cells_(device),
      firsts_so_far_(device),
      index_of_(device),
      distinct_ids_(device),
      distinct_occurrences_(device),
      first_positions_(device),
      live_(device) {}

Index Deduplicator::bytes_for(Index positions, Index most_distinct) {
  constexpr Index kWord = sizeof(std::int32_t);
  return positions * (Index{sizeof(Id)} + 3 * kWord) +
         most_distinct * (kCellsPerId * Index{sizeof(Cell)} + Index{sizeof(Id)} + 2 * kWord);
}

void Deduplicator::prepare(std::span<const Shape> lists) {
  lists_.clear();
  Index positions = 0;
  Index capacity = 0;
  for (const Shape& list : lists) {
    lists_.push_back({list.positions, smaller(list.positions, list.most_distinct), positions, capacity});
    positions += list.positions;
    capacity += lists_.back().capacity;
  }
  require(positions <= Index{1} << 30,
          "a rank would look up {} ids in one step, and the limit is 2^30; lower train.batch_size",
          positions);
  ids_.resize(positions);
  occurrences_.resize(positions);
  firsts_so_far_.resize(positions);
  index_of_.resize(positions);
  cells_.resize(kCellsPerId * capacity);
  distinct_ids_.resize(capacity);
  distinct_occurrences_.resize(capacity);
  first_positions_.resize(capacity);
  live_.resize(count_of(lists));
  reordered_ = false;
}

DistinctIds Deduplicator::distinct(Index list) const {
  const List& place = lists_[list];
  if (reordered_) {
    return {ids(list), place.capacity, live_.data() + list, occurrences(list)};
  }
  return {distinct_ids_.data() + place.first_distinct, place.capacity, live_.data() + list,
          distinct_occurrences_.data() + place.first_distinct,
          first_positions_.data() + place.first_distinct};
}

void Deduplicator::run() {
  Parts<ClaimCells> early_claims;
  Parts<ClaimCells> claims;
  Parts<MarkFirsts> marks;
  Parts<NumberIds> numbers;
  for (Index number = 0; number < lists(); ++number) {
    const List& list = lists_[number];
    Cell* cells = cells_.data() + kCellsPerId * list.first_distinct;
    std::int32_t* firsts = firsts_so_far_.data() + list.first_position;
    const Index early = device_.is_cuda() && list.positions > 8 * kVanguard ? kVanguard : 0;
    ClaimCells claim{
        ids(number), occurrences(number), cells, kCellsPerId * list.capacity, index_of(number), 0};
    early_claims.add(early, claim);
    claim.first = early;
    claims.add(list.positions - early, claim);
    marks.add(list.positions, {cells, index_of(number), firsts});
    // An empty list has its count written, too.
    numbers.add(
        larger<Index>(list.positions, 1),
        {ids(number), list.positions, cells, firsts, list.first_position > 0, index_of(number),
         distinct_ids_.data() + list.first_distinct, distinct_occurrences_.data() + list.first_distinct,
         first_positions_.data() + list.first_distinct, live_.data() + number});
  }
  cells_.fill_bytes(0xff);
  for_each(device_, early_claims);
  for_each(device_, claims, kClaimGrain);
  for_each(device_, marks, kClaimGrain);
  inclusive_scan(device_, firsts_so_far_.data(), firsts_so_far_.data(), firsts_so_far_.size());
  for_each(device_, numbers, kClaimGrain);
}

void Deduplicator::reorder(std::span<const std::int32_t* const> orders) {
  Parts<Reorder> moves;
  Parts<Renumber> numbers;
  for (Index list = 0; list < lists(); ++list) {
    std::int32_t* new_number = firsts_so_far_.data() + lists_[list].first_position;
    moves.add(lists_[list].capacity,
              {distinct(list), orders[list], ids(list), occurrences(list), new_number});
    numbers.add(positions(list), {new_number, index_of(list)});
  }
  for_each(device_, moves);
  for_each(device_, numbers);
  reordered_ = true;
}

}  // namespace shoal
