#include "shoal/engine/cluster.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace shoal {
namespace {

struct Key {
  const char* name;
  double Cluster::* figure;
  double least;
};

constexpr double kTiny = 1e-6;
constexpr std::array<Key, 9> kKeys{{
    {"ranks_per_node", &Cluster::ranks_per_node, 1},
    {"memory_gb", &Cluster::memory_gb, kTiny},
    {"node_gb_per_s", &Cluster::node_gb_per_s, kTiny},
    {"network_gb_per_s", &Cluster::network_gb_per_s, kTiny},
    {"host_gb_per_s", &Cluster::host_gb_per_s, kTiny},
    {"memory_gb_per_s", &Cluster::memory_gb_per_s, kTiny},
    {"tflops", &Cluster::tflops, kTiny},
    {"latency_us", &Cluster::latency_us, 0},
    {"launch_us", &Cluster::launch_us, 0},
}};

}  // namespace

// A key that is not stated is not stored either, since no result depends on it.
Cluster::Cluster(Options cluster) {
  constexpr Index kMost = 1'000'000'000;
  for (const Key& key : kKeys) {
    if (cluster.has(key.name)) {
      this->*key.figure = key.figure == &Cluster::ranks_per_node
                              ? static_cast<double>(cluster.integer(key.name, {}, {1, kMost}))
                              : cluster.number(key.name, {}, {key.least, kMost});
    }
  }
}

std::vector<std::pair<const char*, double>> Cluster::figures() const {
  std::vector<std::pair<const char*, double>> all;
  all.reserve(kKeys.size());
  for (const Key& key : kKeys) {
    all.emplace_back(key.name, this->*key.figure);
  }
  return all;
}

double Cluster::all_to_all(double bytes, int ranks) const {
  if (ranks == 1) {
    return 0;
  }
  const double near = (std::min<double>(ranks_per_node, ranks) - 1) / (ranks - 1);
  return 1e-6 * latency_us * std::log2(ranks) +
         1e-9 * bytes * std::max(near / node_gb_per_s, (1 - near) / network_gb_per_s);
}

// A ring enters a node once, over the network links of all its members there.
double Cluster::along(std::span<const int> ring, double bytes) const {
  if (ring.size() == 1) {
    return 0;
  }
  const auto node_of = [this](int rank) {
    return rank / static_cast<int>(ranks_per_node);
  };
  const Index together = std::ranges::count(ring, node_of(ring.front()), node_of);
  const double across = std::min(node_gb_per_s, network_gb_per_s * static_cast<double>(together));
  return 1e-6 * latency_us * std::log2(ring.size()) +
         1e-9 * bytes / (together == count_of(ring) ? node_gb_per_s : across);
}

double Cluster::compute(double products, double bytes, int kernels) const {
  return 1e-6 * launch_us * kernels + std::max(2e-12 * products / tflops, 1e-9 * bytes / memory_gb_per_s);
}

}  // namespace shoal
