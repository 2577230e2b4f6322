#include "commands.h"
#include "shoal/engine/plan/plan.h"

namespace shoal::cli {
namespace {

constexpr int kMostPlannedRanks = 1 << 16;

struct Arguments {
  std::string job;
  std::vector<std::string> assignments;
  std::string device = "cuda";
  PlanRequest request;
};

void run(Arguments& arguments, const World& world) {
  std::string report;
  on_first_rank(world.all(), [&] {
    Job job = read_job(arguments.job, arguments.assignments);
    arguments.request.on_gpus = arguments.device == "cuda";
    report = plan(job, arguments.request);
  });
  print_result(world, report);
}

}  // namespace

void add_plan(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(
      "plan", "Show a job's placements, memory and traffic on some ranks, without running it");
  command.add_option("JOB", arguments->job, "The job file, in TOML")->required();
  command.add_option("--ranks", arguments->request.ranks, "How many ranks to plan for")
      ->required()
      ->check(CLI::Range(1, kMostPlannedRanks));
  add_set_option(command, arguments->assignments);
  command
      .add_option("--device", arguments->device, "What the ranks would compute on; cuda needs no GPU here")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->capture_default_str();
  command.add_flag("--json", arguments->request.as_json, "Print one JSON object");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
