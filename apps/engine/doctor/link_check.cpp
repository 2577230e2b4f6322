#include "shoal/engine/doctor/link_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "shoal/framework/wording.h"

namespace shoal::doctor {
namespace {

// Sound links differ by the sockets and switches between their ends. A faulty one is slower than that.
constexpr double kNarrowFactor = 4;
constexpr double kLateFactor = 10;

// Of two middle values the better one, so that a slow link among few stands out.
template <class Items, class Order, class Projection>
double median_of(Items items, Order best_first, Projection value_of) {
  const auto middle = items.begin() + (count_of(items) - 1) / 2;
  std::ranges::nth_element(items, middle, best_first, value_of);
  return std::invoke(value_of, *middle);
}

std::string name_pair(const Roster& roster, int rank, int peer) {
  if (reach_between(roster, rank, peer) == Reach::within_hosts) {
    return fmt::format("ranks {} and {} on {}", rank, peer, roster[rank].host);
  }
  return fmt::format("rank {} on {} and rank {} on {}", rank, roster[rank].host, peer, roster[peer].host);
}

// Three digits, and no exponent.
std::string rounded(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string advice_on(const std::vector<int>& slow_ranks, Reach reach) {
  const std::string suspects =
      slow_ranks.empty() ? "" : fmt::format("Most links of {} are slow. ", name_ranks(slow_ranks));
  return fmt::format("{}The slowest link sets the pace. If a second look agrees, check {}.", suspects,
                     reach == Reach::within_hosts
                         ? "for other work on that host, and for ranks that share a core"
                         : "those hosts' network cards, cables and switch ports");
}

}  // namespace

LinkSummary summarize_links(std::vector<Link> links, const Roster& roster, int rank, Reach reach) {
  std::erase_if(links, [&](const Link& link) { return reach_between(roster, rank, link.peer) != reach; });
  if (links.empty()) {
    return {};
  }
  return {static_cast<int>(links.size()), median_of(links, std::less(), &Link::latency),
          median_of(links, std::greater(), &Link::bandwidth), std::ranges::max(links, {}, &Link::latency),
          std::ranges::min(links, {}, &Link::bandwidth)};
}

Findings judge_links(const std::string& fabric, const std::vector<LinkSummary>& summaries,
                     const Roster& roster, Reach reach) {
  std::vector<int> ranks;
  Index ends = 0;
  for (int rank = 0; rank < count_of(summaries); ++rank) {
    if (summaries[rank].links > 0) {
      ranks.push_back(rank);
      ends += summaries[rank].links;
    }
  }
  if (ranks.empty()) {
    return {};
  }
  const double latency =
      median_of(ranks, std::less(), [&](int rank) { return summaries[rank].median_latency; });
  const double bandwidth =
      median_of(ranks, std::greater(), [&](int rank) { return summaries[rank].median_bandwidth; });
  const int late_rank = std::ranges::max(ranks, {}, [&](int rank) { return summaries[rank].latest.latency; });
  const int narrow_rank =
      std::ranges::min(ranks, {}, [&](int rank) { return summaries[rank].narrowest.bandwidth; });
  const Link& latest = summaries[late_rank].latest;
  const Link& narrowest = summaries[narrow_rank].narrowest;
  const Index pairs = ends / 2;

  Finding finding{Status::ok, fabric + (reach == Reach::within_hosts ? ".within_hosts" : ".across_hosts")};
  finding.message = fmt::format("{}: {} us and {} GB/s", counted(pairs, "pair"), rounded(latency * 1e6),
                                rounded(bandwidth / 1e9));
  if (pairs > 1) {
    finding.message +=
        fmt::format(" as a rule\nat worst {} us, between {}\nat worst {} GB/s, between {}",
                    rounded(latest.latency * 1e6), name_pair(roster, late_rank, latest.peer),
                    rounded(narrowest.bandwidth / 1e9), name_pair(roster, narrow_rank, narrowest.peer));
  }
  finding.figures = {{"pairs", static_cast<double>(pairs)},
                     {"latency_us", latency * 1e6},
                     {"gb_per_s", bandwidth / 1e9},
                     {"worst_latency_us", latest.latency * 1e6},
                     {"worst_gb_per_s", narrowest.bandwidth / 1e9}};

  const auto is_slow = [&](double its_latency, double its_bandwidth) {
    return its_latency > kLateFactor * latency || its_bandwidth * kNarrowFactor < bandwidth;
  };
  if (is_slow(latest.latency, narrowest.bandwidth)) {
    std::erase_if(ranks, [&](int rank) {
      return !is_slow(summaries[rank].median_latency, summaries[rank].median_bandwidth);
    });
    finding.status = Status::warning;
    finding.advice = advice_on(ranks, reach);
  }
  return {finding};
}

}  // namespace shoal::doctor
