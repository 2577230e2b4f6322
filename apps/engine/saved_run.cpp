#include "shoal/engine/saved_run.h"

#include <algorithm>

#include "shoal/engine/job_data.h"
#include "shoal/engine/model_state.h"
#include "shoal/engine/serving/model_report.h"
#include "shoal/io/metric_log.h"
#include "shoal/io/model_file.h"

namespace shoal {
namespace {

Options changed_job(const RunState& saved, const std::string& origin,
                    const std::vector<std::string>& assignments) {
  Options options = Options::from_text(saved.job, origin);
  for (const std::string& assignment : assignments) {
    options.set(assignment);
  }
  return options;
}

struct SavedRun {
  // Both are collective.
  SavedRun(Context& context, const std::filesystem::path& step_folder, Job changed)
      : checkpoint(context.ranks(), step_folder), job(std::move(changed)) {
    collectively(context.ranks(), [&] {
      model = std::make_unique<Model>(context, job);
      require_saved_model(job, checkpoint.state(), step_folder.string());
    });
  }

  JobData open(Context& context) {
    JobData data = open_data(context, job, *model, Purpose::evaluate, checkpoint.state());
    require(data.test != nullptr, "this run has no test data; name a file with --set data.test=FILE");
    load_model(checkpoint, *model, nullptr);
    return data;
  }

  CheckpointLoader checkpoint;
  Job job;
  std::unique_ptr<Model> model;
};

}  // namespace

Job saved_job(int ranks, const RunState& saved, const std::string& origin,
              std::vector<std::string> assignments) {
  const bool is_given = std::ranges::any_of(
      assignments, [](const std::string& assignment) { return assignment.starts_with("mesh."); });
  if (is_given || MeshKeys(changed_job(saved, origin, {}).table("mesh")).misfit(ranks)) {
    assignments.insert(assignments.begin(), "mesh={}");
  }
  return Job(changed_job(saved, origin, assignments));
}

void require_saved_model(const Job& job, const RunState& saved, const std::string& origin) {
  compare_jobs(job.options, changed_job(saved, origin, {}), Reuse::evaluate);
}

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

std::string evaluate_saved(Communicator& ranks, Device& device, const std::filesystem::path& path,
                           const std::vector<std::string>& assignments) {
  if (all_gather(ranks, static_cast<int>(means_model(path))).front() != 0) {
    return evaluate_model(ranks, device, path, assignments);
  }
  const std::filesystem::path step_folder = resolve_checkpoint(ranks, path);
  std::unique_ptr<Job> job;
  collectively(ranks, [&] {
    job = std::make_unique<Job>(
        saved_job(ranks.size(), read_run_state(step_folder), step_folder.string(), assignments));
  });
  Context context(ranks, device, job->mesh);
  SavedRun run(context, step_folder, *job);
  const JobData data = run.open(context);
  context.warn(data.warnings);
  const Metrics metrics = data.test->evaluate();
  return MetricLog::format_line(run.checkpoint.state().step, "test", metrics);
}

Metrics test_checkpoint(Context& context, const std::filesystem::path& step_folder, const Options& job) {
  SavedRun run(context, step_folder, Job(job));
  return run.open(context).test->evaluate();
}

}  // namespace shoal
