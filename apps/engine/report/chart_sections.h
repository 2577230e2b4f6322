// The parts of a report that are charts. Each is empty if no run has its figures.
#pragma once

#include "shoal/engine/report/html.h"
#include "shoal/engine/report/run_history.h"

namespace shoal::report {

Html training_charts(const std::vector<RunHistory>& runs);
Html evaluation_charts(const std::vector<RunHistory>& runs, const std::string& split);
Html table_charts(const std::vector<RunHistory>& runs);
Html expert_charts(const std::vector<RunHistory>& runs);

}  // namespace shoal::report
