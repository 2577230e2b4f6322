#include "shoal/engine/serving/unknown_ids.h"
#include "shoal/framework/launch.h"

namespace shoal {
namespace {

struct CountKnown {
  BagLookup lookup;
  KnownIds* counts;

  SHOAL_HOST_DEVICE void operator()(Index position) const {
    if (position < lookup.all_positions().end) {
      count_in(&counts->asked);
      if (lookup.row_at(position) != kNoRow) {
        count_in(&counts->found);
      }
    }
  }
};

}  // namespace

KnownIds count_known_ids(Device& device, const BagLookup& lookup, Index positions) {
  const Array<KnownIds> counts(device, std::vector<KnownIds>(1));
  for_each(device, positions, CountKnown{lookup, counts.data()});
  return counts.to_host().front();
}

}  // namespace shoal
