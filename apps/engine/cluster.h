#pragma once

#include <span>

#include "shoal/framework/options.h"

namespace shoal {

// The speeds that [cluster] states, for plans. They are each rank's, and the defaults describe nodes of eight
// H100s. docs/mesh.md has the model.
struct Cluster {
  Cluster() = default;
  explicit Cluster(Options cluster);

  // All in seconds. The bytes go to all of `ranks` alike, or round a ring of them.
  double all_to_all(double bytes, int ranks) const;
  double along(std::span<const int> ring, double bytes) const;
  double compute(double products, double bytes, int kernels = 1) const;

  // By key, in the order of the docs.
  std::vector<std::pair<const char*, double>> figures() const;

  double ranks_per_node = 8;
  double memory_gb = 85;
  double node_gb_per_s = 370;
  double network_gb_per_s = 45;
  double host_gb_per_s = 50;
  double memory_gb_per_s = 2500;
  double tflops = 600;
  double latency_us = 10;
  double launch_us = 5;
};

}  // namespace shoal
