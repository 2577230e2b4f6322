#include "shoal/comm/relays.h"

#include <map>
#include <numeric>

namespace shoal {

std::vector<Hop> plan_direct_hops(int ranks) {
  if (ranks == 1) {
    return {};
  }
  Hop direct(ranks);
  std::iota(direct.begin(), direct.end(), 0);
  return {direct};
}

std::vector<Hop> plan_relayed_hops(std::span<const Index> nodes, int rank) {
  const auto ranks = static_cast<int>(nodes.size());
  std::map<Index, std::vector<int>> members;
  std::vector<std::size_t> place_in_node;
  for (int other = 0; other < ranks; ++other) {
    place_in_node.push_back(members[nodes[other]].size());
    members[nodes[other]].push_back(other);
  }
  std::vector<Hop> hops = plan_direct_hops(ranks);
  if (members.size() == 1 || members.size() == nodes.size()) {
    return hops;
  }
  const std::vector<int>& neighbours = members[nodes[rank]];
  Hop to_relay;
  for (const std::size_t place : place_in_node) {
    to_relay.push_back(neighbours[place % neighbours.size()]);
  }
  hops.insert(hops.begin(), to_relay);
  return hops;
}

}  // namespace shoal
