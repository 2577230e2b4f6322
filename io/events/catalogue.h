#pragma once

#include <array>

#include "shoal/comm/communicator.h"

namespace shoal {

// The distinct items of a log.
struct Catalogue {
  std::vector<Id> items;      // Ascending.
  std::vector<float> shares;  // Of the targets of an epoch.
};

class ItemCounter {
 public:
  // Lists the item also if the count is 0.
  void add(Id item, Index count);

  // Collective. Every rank gets all.
  Catalogue finish(Communicator& ranks) &&;

 private:
  struct Tally {
    Id item = 0;
    Index count = -1;  // In an empty slot.
  };

  std::size_t home_of(Id item) const;
  Tally& slot_of(Id item);
  void enter(const Tally& addition);
  std::vector<Tally> take_tallies();

  // Open addressing, at most three quarters full.
  std::vector<Tally> slots_ = std::vector<Tally>(64);
  std::size_t used_ = 0;
  // A ring of the latest additions, which wait for their slots to reach the cache.
  std::array<Tally, 16> waiting_;
  std::size_t added_ = 0;
};

}  // namespace shoal
