#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/route.h"

namespace shoal {
namespace {

struct FindOwners {
  DistinctIds distinct;
  int ranks;
  std::int32_t* owners;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    owners[i] = distinct.has(i) ? owner_of(distinct.ids[i], ranks) : kNone;
  }
};

struct Reorder {
  DistinctIds distinct;
  const std::int32_t* order;
  Id* ids;
  std::int32_t* occurrences;
  std::int32_t* new_place;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (distinct.has(i)) {
      ids[i] = distinct.ids[order[i]];
      occurrences[i] = distinct.occurrences[order[i]];
      new_place[order[i]] = static_cast<std::int32_t>(i);
    }
  }
};

struct Renumber {
  const std::int32_t* new_place;
  std::int32_t* row_of;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    if (row_of[p] != kNone) {
      row_of[p] = new_place[row_of[p]];
    }
  }
};

}  // namespace

Route::Route(Device& device, int ranks)
    : device_(device),
      ranks_(ranks),
      deduplicator_(device),
      by_owner_(device),
      scratch_(device),
      ids_(device),
      occurrences_(device) {}

void Route::plan(const Id* ids, const std::int32_t* occurrences, Index count, Index most_distinct) {
  deduplicator_.run(ids, occurrences, count, most_distinct);
  if (ranks_ == 1) {
    return;
  }
  const DistinctIds found = deduplicator_.distinct();
  std::int32_t* scratch = scratch_.resize(found.capacity);
  for_each(device_, found.capacity, FindOwners{found, ranks_, scratch});
  by_owner_.group(scratch, found.capacity, ranks_);
  for_each(device_, found.capacity,
           Reorder{found, by_owner_.view().order, ids_.resize(found.capacity),
                   occurrences_.resize(found.capacity), scratch});
  for_each(device_, count, Renumber{scratch, deduplicator_.index_of()});
}

DistinctIds Route::distinct() const {
  DistinctIds result = deduplicator_.distinct();
  if (ranks_ > 1) {
    result.ids = ids_.data();
    result.occurrences = occurrences_.data();
  }
  return result;
}

std::vector<Index> Route::counts_by_owner() const {
  std::vector<Index> counts;
  for (const Segments::Range& range : download(device_, by_owner_.view().ranges, ranks_)) {
    counts.push_back(range.end - range.begin);
  }
  return counts;
}

}  // namespace shoal
