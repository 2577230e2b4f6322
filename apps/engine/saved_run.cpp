#include "shoal/engine/saved_run.h"

#include "shoal/engine/job_data.h"
#include "shoal/engine/model_state.h"
#include "shoal/io/metric_log.h"

namespace shoal {
namespace {

Options changed_job(const CheckpointReader& checkpoint, const std::string& origin,
                    const std::vector<std::string>& assignments) {
  Options options = Options::from_text(checkpoint.state().job, origin);
  for (const std::string& assignment : assignments) {
    options.set(assignment);
  }
  return options;
}

struct SavedRun {
  SavedRun(Context& context, const std::filesystem::path& step_folder,
           const std::vector<std::string>& assignments)
      : checkpoint(step_folder),
        job(changed_job(checkpoint, step_folder.string(), assignments)),
        model(context, job) {
    compare_jobs(job.options, changed_job(checkpoint, step_folder.string(), {}), Reuse::evaluate);
  }

  CheckpointReader checkpoint;
  Job job;
  Model model;
};

}  // namespace

std::filesystem::path resolve_checkpoint(Communicator& ranks, const std::filesystem::path& path) {
  std::string found;
  on_first_rank(ranks, [&] {
    std::error_code ignored;
    require(std::filesystem::exists(path, ignored), "{}: no such file or folder", path.string());
    found = find_checkpoint(path).string();
    require(!found.empty(), "{}: there is no checkpoint here", path.string());
  });
  broadcast(ranks, found, 0);
  return found;
}

std::string evaluate_checkpoint(Context& context, const std::filesystem::path& step_folder,
                                const std::vector<std::string>& assignments) {
  std::unique_ptr<SavedRun> run;
  collectively(context.ranks(), [&] { run = std::make_unique<SavedRun>(context, step_folder, assignments); });
  const JobData data = open_data(context, run->job, run->model, Purpose::evaluate, run->checkpoint.state());
  require(data.test != nullptr, "this run has no test data; name a file with --set data.test=FILE");
  collectively(context.ranks(), [&] { load_model(run->checkpoint, run->model, Reuse::evaluate); });
  context.warn(data.warnings);
  const Metrics metrics = data.test->evaluate();
  return MetricLog::format_line(run->checkpoint.state().step, "test", metrics);
}

}  // namespace shoal
