// What the links' speeds say. Nothing here communicates.
#pragma once

#include "shoal/engine/doctor/rank_facts.h"
#include "shoal/engine/doctor/speed_trials.h"

namespace shoal::doctor {

// Of one rank's links of one reach. Its size does not grow with the job.
struct LinkSummary {
  int links = 0;
  double median_latency = 0;
  double median_bandwidth = 0;
  Link latest;
  Link narrowest;
};

LinkSummary summarize_links(std::vector<Link> links, const Roster& roster, int rank, Reach reach);

// Takes each rank's summary. Nothing if there are no links of that reach.
Findings judge_links(const std::string& fabric, const std::vector<LinkSummary>& summaries,
                     const Roster& roster, Reach reach);

}  // namespace shoal::doctor
