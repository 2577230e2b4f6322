#pragma once

#include <map>

#include "shoal/engine/context.h"
#include "shoal/engine/metrics.h"
#include "shoal/layers/moe/mixtures.h"

namespace shoal {

// Each router's figures over all ranks, for the train lines of the metrics. docs/experts.md describes them.
class RouterMetrics {
 public:
  RouterMetrics(Context& context, Mixtures& mixtures);

  // Collective, and waits for the device. Takes in what the ranks have counted since the last call.
  void collect();
  // What `collect` has found in so many steps. It then starts from zero.
  Metrics take(Index steps);

  // What no line has shown yet, for a checkpoint.
  void save(std::map<std::string, double>& sums) const;
  void restore(const std::map<std::string, double>& sums);

 private:
  std::string name_of(std::size_t router, std::size_t figure) const;

  Context& context_;
  std::deque<RouterTally>& tallies_;
  std::vector<std::vector<double>> figures_;
};

}  // namespace shoal
