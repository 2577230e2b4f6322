#include "shoal/engine/cluster.h"

#include <algorithm>

namespace shoal {

// A key that is not stated is not stored either, since no run depends on it.
Cluster::Cluster(Options cluster) {
  const auto read = [&](std::string_view key, double& value, double least) {
    value = cluster.has(key) ? cluster.number(key, {}, {least, 1e9}) : value;
  };
  if (cluster.has("ranks_per_node")) {
    ranks_per_node = cluster.integer("ranks_per_node", {}, {1, Index{1} << 20});
  }
  read("node_gb_per_s", node_gb_per_s, 1e-6);
  read("network_gb_per_s", network_gb_per_s, 1e-6);
  read("latency_us", latency_us, 0);
  read("tflops", tflops, 1e-6);
  read("memory_gb_per_s", memory_gb_per_s, 1e-6);
}

double Cluster::all_to_all(double bytes, int ranks) const {
  if (ranks == 1) {
    return 0;
  }
  const double near = static_cast<double>(std::min<Index>(ranks_per_node, ranks) - 1) / (ranks - 1);
  return 1e-6 * latency_us + 1e-9 * bytes * std::max(near / node_gb_per_s, (1 - near) / network_gb_per_s);
}

double Cluster::along(std::span<const int> ring, double bytes) const {
  if (ring.size() == 1) {
    return 0;
  }
  const auto [lowest, highest] = std::ranges::minmax(ring);
  const bool is_one_node = lowest / ranks_per_node == highest / ranks_per_node;
  return 1e-6 * latency_us + 1e-9 * bytes / (is_one_node ? node_gb_per_s : network_gb_per_s);
}

double Cluster::compute(double products, double bytes) const {
  return std::max(2e-12 * products / tflops, 1e-9 * bytes / memory_gb_per_s);
}

}  // namespace shoal
