#include "shoal/engine/router_metrics.h"

#include <algorithm>
#include <numeric>

namespace shoal {

RouterMetrics::RouterMetrics(Context& context, Mixtures& mixtures)
    : context_(context), tallies_(mixtures.tallies()) {
  for (const RouterTally& tally : tallies_) {
    figures_.emplace_back(tally.size());
  }
}

std::string RouterMetrics::name_of(std::size_t router, std::size_t figure) const {
  constexpr std::array kNames{"aux_loss", "z_loss", "dropped"};
  const std::string& layer = tallies_[router].name();
  return figure < RouterTally::kFirstExpert
             ? fmt::format("layers.{}.{}", layer, kNames[figure])
             : fmt::format("layers.{}.load.{}", layer, figure - RouterTally::kFirstExpert);
}

void RouterMetrics::collect() {
  for (std::size_t router = 0; router < figures_.size(); ++router) {
    context_.await();
    std::vector<double> found = tallies_[router].take();
    // Every rank of the layer's stage has the counts of all.
    if (!context_.speaks_for_stage()) {
      std::ranges::fill(found, 0);
    } else if (context_.data_group().rank() > 0) {
      std::fill(found.begin() + RouterTally::kDropped, found.end(), 0);
    }
    context_.ranks().all_reduce(found.data(), count_of(found), DType::f64, Reduction::sum);
    std::ranges::transform(figures_[router], found, figures_[router].begin(), std::plus<>());
  }
}

Metrics RouterMetrics::take(Index steps) {
  Metrics metrics;
  for (std::size_t router = 0; router < figures_.size(); ++router) {
    std::vector<double>& figures = figures_[router];
    for (const std::size_t loss : {RouterTally::kAuxLoss, RouterTally::kZLoss}) {
      metrics.emplace_back(name_of(router, loss), figures[loss] / static_cast<double>(steps));
    }
    metrics.emplace_back(name_of(router, RouterTally::kDropped), figures[RouterTally::kDropped]);
    const auto loads = std::span(figures).subspan(RouterTally::kFirstExpert);
    const double total = std::max(std::reduce(loads.begin(), loads.end()), 1.0);
    metrics.emplace_back(fmt::format("layers.{}.load_skew", tallies_[router].name()),
                         std::ranges::max(loads) * static_cast<double>(loads.size()) / total);
    for (std::size_t figure = RouterTally::kFirstExpert; figure < figures.size(); ++figure) {
      metrics.emplace_back(name_of(router, figure), figures[figure] / total);
    }
    std::ranges::fill(figures, 0);
  }
  return metrics;
}

void RouterMetrics::save(std::map<std::string, double>& sums) const {
  for (std::size_t router = 0; router < figures_.size(); ++router) {
    for (std::size_t figure = 0; figure < figures_[router].size(); ++figure) {
      if (const double sum = figures_[router][figure]; sum != 0) {
        sums[name_of(router, figure)] = sum;
      }
    }
  }
}

void RouterMetrics::restore(const std::map<std::string, double>& sums) {
  for (std::size_t router = 0; router < figures_.size(); ++router) {
    for (std::size_t figure = 0; figure < figures_[router].size(); ++figure) {
      const auto saved = sums.find(name_of(router, figure));
      figures_[router][figure] = saved == sums.end() ? 0 : saved->second;
    }
  }
}

}  // namespace shoal
