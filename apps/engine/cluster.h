#pragma once

#include <span>

#include "shoal/framework/options.h"

namespace shoal {

// The speeds that [cluster] states, for plans. They are each rank's, and the defaults describe nodes of eight
// H100s. docs/mesh.md has the model.
struct Cluster {
  Cluster() = default;
  explicit Cluster(Options cluster);

  // Both in seconds. The bytes go to all of `ranks` alike, or to the two neighbours on a ring of them.
  double all_to_all(double bytes, int ranks) const;
  double along(std::span<const int> ring, double bytes) const;
  double compute(double products, double bytes) const;

  Index ranks_per_node = 8;
  double node_gb_per_s = 370;
  double network_gb_per_s = 45;
  double latency_us = 20;
  double tflops = 600;
  double memory_gb_per_s = 2500;
};

}  // namespace shoal
