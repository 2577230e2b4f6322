#include "shoal/framework/batch_share.h"

#include <gmock/gmock.h>

#include <numeric>

#include "shoal/framework/random.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;

std::vector<Index> places_of(const BatchShare& share, const BatchShare::Part& part) {
  std::vector<Index> places;
  for (Index seat = part.mine.begin; seat < part.mine.end; ++seat) {
    places.push_back(share.place_of(seat));
  }
  return places;
}

TEST(Dealing, OneLongSequenceBalancesManyShortOnes) {
  const std::vector<double> costs{1, 1, 1, 5, 1, 1};
  EXPECT_THAT(BatchShare(costs, 2, 0).holders(), ElementsAre(1, 1, 1, 0, 1, 1));
}

// Greedy dealing leaves no two ranks further apart than the cheapest sample of the busier one.
void expect_fair_deal(const std::vector<double>& costs, int ranks, Index micro_batches) {
  const BatchShare undealt(count_of(costs), 1, 0, micro_batches);
  for (std::size_t part = 0; part < undealt.parts().size(); ++part) {
    std::vector<Index> all;
    double lightest = INFINITY;
    double heaviest_before_its_last = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const BatchShare share(costs, ranks, rank, micro_batches);
      double load = 0;
      double cheapest = INFINITY;
      for (const Index place : places_of(share, share.parts().at(part))) {
        EXPECT_EQ(share.holders()[place], rank);
        all.push_back(place);
        load += costs[place];
        cheapest = std::min(cheapest, costs[place]);
      }
      lightest = std::min(lightest, load);
      heaviest_before_its_last = std::max(heaviest_before_its_last, load - cheapest);
    }
    EXPECT_LE(heaviest_before_its_last, lightest);
    EXPECT_THAT(all, ::testing::UnorderedElementsAreArray(places_of(undealt, undealt.parts()[part])));
  }
}

TEST(Dealing, SharesEachMicroBatchWholeAndFairly) {
  for (Index trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const RandomKey key = RandomKey(5).with(trial);
    std::vector<double> costs(1 + key.below(0, 40));
    for (Index place = 0; place < count_of(costs); ++place) {
      const Index length = 1 + key.with("lengths").below(place, 1000);
      costs[place] = static_cast<double>(length * length);
    }
    expect_fair_deal(costs, 1 + static_cast<int>(key.below(1, 6)), 1 + key.below(2, 3));
  }
}

}  // namespace
}  // namespace shoal::testing
