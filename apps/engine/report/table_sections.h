// The parts of a report that are tables. Each is empty if it has nothing to tell.
#pragma once

#include "shoal/engine/report/html.h"
#include "shoal/engine/report/run_history.h"

namespace shoal::report {

// How far and how fast each run has got.
Html progress_table(const std::vector<RunHistory>& runs);
// The final metrics of a split, with the best of each marked.
Html results_table(const std::vector<RunHistory>& runs, const std::string& split);
Html differences_table(const std::vector<RunHistory>& runs);
// Each whole, folded away.
Html job_texts(const std::vector<RunHistory>& runs);

}  // namespace shoal::report
