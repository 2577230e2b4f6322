// The end of a run with early stopping.
#pragma once

#include "shoal/engine/early_stopping.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/run_report.h"

namespace shoal {

// One that has saved its last step.
struct StoppedRun {
  EarlyStopping stopping;
  Index last_step = 0;
  bool evaluation_changed = false;  // Since the checkpoint that it resumed from.
};

// Collective. Makes the best step the latest checkpoint and tests it, which can be done any number of times.
// Returns on the first rank its `test` line or, with no test data, its `validation` line.
std::string end_at_best_step(Context& context, const Job& job, const RunFolder& folder, RunReport& report,
                             const StoppedRun& run);

}  // namespace shoal
