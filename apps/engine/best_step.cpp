#include "shoal/engine/best_step.h"

#include "shoal/engine/saved_run.h"
#include "shoal/io/checkpoint_folder.h"

namespace shoal {

std::string end_at_best_step(Context& context, const Job& job, const RunFolder& folder, RunReport& report,
                             const StoppedRun& run) {
  const Index best = run.stopping.best_step();
  on_first_rank(context.ranks(), [&] { folder.end_at(best, run.last_step); });
  report.note(run.stopping.verdict(run.last_step));
  // An event log holds its own test split.
  if (job.data.rows && job.data.test.empty()) {
    return report.line_of(best, "validation");
  }
  const Metrics metrics =
      test_checkpoint(context, checkpoint::step_folder(folder.checkpoints(), best), job.options);
  report.evaluation(best, "test", metrics,
                    run.evaluation_changed ? RunReport::Write::always : RunReport::Write::unless_last);
  return MetricLog::format_line(best, "test", metrics);
}

}  // namespace shoal
