#include "shoal/comm/relays.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

namespace shoal::testing {
namespace {

std::vector<Index> nodes_of_sizes(const std::vector<Index>& sizes) {
  std::vector<Index> nodes;
  for (Index node = 0; node < count_of(sizes); ++node) {
    nodes.insert(nodes.end(), sizes[node], 1000 - 7 * node);
  }
  return nodes;
}

// Every message arrives, its first hop stays in its node, and a node has one relay for each target.
void expect_sound_plan(const std::vector<Index>& nodes) {
  const auto ranks = static_cast<int>(nodes.size());
  const Hop direct = plan_direct_hops(ranks).front();
  std::map<Index, Hop> relays_of_node;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<Hop> hops = plan_relayed_hops(nodes, rank);
    ASSERT_EQ(hops.size(), 2U);
    ASSERT_TRUE(hops[1] == direct) << "rank " << rank;
    ASSERT_TRUE(hops[0] == relays_of_node.try_emplace(nodes[rank], hops[0]).first->second) << "rank " << rank;
  }
  for (const auto& [node, relays] : relays_of_node) {
    ASSERT_EQ(relays.size(), nodes.size());
    for (int target = 0; target < ranks; ++target) {
      ASSERT_EQ(nodes.at(relays[target]), node);
      ASSERT_TRUE(nodes[target] != node || relays[target] == target) << "a detour to " << target;
    }
  }
}

TEST(Relays, OneRankHasNoHopAndMoreHaveADirectOne) {
  EXPECT_TRUE(plan_direct_hops(1).empty());
  EXPECT_TRUE(plan_relayed_hops(std::vector<Index>{5}, 0).empty());
  EXPECT_EQ(plan_direct_hops(3), (std::vector<Hop>{{0, 1, 2}}));
}

TEST(Relays, ThePlanIsDirectWhereNothingCouldMeet) {
  EXPECT_EQ(plan_relayed_hops(nodes_of_sizes({4}), 2), plan_direct_hops(4));
  EXPECT_EQ(plan_relayed_hops(nodes_of_sizes({1, 1, 1, 1}), 2), plan_direct_hops(4));
}

TEST(Relays, ThousandsOfRanksKeepToTheirRails) {
  const std::vector<Index> nodes = nodes_of_sizes(std::vector<Index>(256, 8));
  expect_sound_plan(nodes);
  for (const int rank : {0, 1003, 2047}) {
    const Hop relays = plan_relayed_hops(nodes, rank).front();
    for (int target = 0; target < count_of(nodes); ++target) {
      ASSERT_EQ(relays[target], rank / 8 * 8 + target % 8);
    }
  }
}

TEST(Relays, NodesMayBeUnevenOrInterleaved) {
  expect_sound_plan(nodes_of_sizes({2, 1}));
  expect_sound_plan(nodes_of_sizes({1, 8, 3, 5, 1, 2}));
  expect_sound_plan({7, 3, 7, 3, 9, 7, 3, 7});
}

TEST(Relays, ASmallNodeSharesTheWorkAmongItsRanks) {
  const Hop relays = plan_relayed_hops(nodes_of_sizes({2, 8}), 0).front();
  const std::multiset<int> for_others(relays.begin() + 2, relays.end());
  EXPECT_EQ(for_others.count(0), 4U);
  EXPECT_EQ(for_others.count(1), 4U);
}

}  // namespace
}  // namespace shoal::testing
