#include <unistd.h>

#include "commands.h"
#include "shoal/comm/watchdog.h"
#include "shoal/engine/agreement.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/trainer.h"
#include "shoal/engine/version.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string job;
  std::string out;
  std::vector<std::string> assignments;
  DeviceChoice device = DeviceChoice::automatic;
  bool resume = false;
  bool continues = false;
  bool progress = false;
  bool profile = false;
};

// A rank's standard error is a pipe to the launcher, so it is the launcher's that counts.
bool errors_reach_a_terminal(const World& world) {
  if (!world.launched()) {
    return isatty(STDERR_FILENO) != 0;
  }
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), ignored);
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

void warn_of_lone_tasks(const World& world) {
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (!world.launched() && tasks != nullptr && std::string_view(tasks) != "1") {
    fmt::print(stderr,
               "shoal: warning: srun has started {} tasks without MPI, so each trains alone; to make them "
               "the ranks of one job, give it --mpi=pmix\n",
               tasks);
  }
}

void require_same_start(Communicator& ranks, const Arguments& arguments) {
  require_same(ranks, "Shoal's version", version());
  const std::array<std::pair<const char*, bool>, 3> flags{{{"--resume", arguments.resume},
                                                           {"--continue", arguments.continues},
                                                           {"--profile", arguments.profile}}};
  for (const auto& [name, is_given] : flags) {
    require_same(ranks, name, is_given ? "given" : "not given");
  }
  constexpr std::array kDevices{"auto", "cpu", "cuda"};
  require_same(ranks, "--device", kDevices.at(static_cast<std::size_t>(arguments.device)));
}

std::optional<std::string> run(const Arguments& arguments, const World& world) {
  Communicator& ranks = world.all();
  warn_of_lone_tasks(world);
  require_same_start(ranks, arguments);
  std::unique_ptr<Job> job;
  collectively(ranks, [&] { job = std::make_unique<Job>(read_job(arguments.job, arguments.assignments)); });
  std::optional<Watchdog> watchdog;
  if (job->train.timeout > 0) {
    watchdog.emplace(ranks, RunFolder(arguments.out).roll_call(), job->train.timeout);
  }
  require_same_job(ranks, *job);
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  Context context(ranks, *device, job->mesh);
  return train(context, *job,
               {.out = arguments.out,
                .resume = arguments.resume || arguments.continues,
                .progress_bar = arguments.progress || errors_reach_a_terminal(world),
                .continues = arguments.continues,
                .profile = arguments.profile,
                .all_ranks_fail = [&world] {
                  return world.all_ranks_fail();
                }});
}

}  // namespace

void add_train(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("train", "Train a job, and print its test metrics");
  command.add_option("JOB", arguments->job, "The job file, in TOML")->required();
  command.add_option("--out", arguments->out, "The folder for metrics and checkpoints")
      ->type_name("DIR")
      ->required();
  add_set_option(command, arguments->assignments);
  add_device_option(command, arguments->device);
  command.add_flag("--resume", arguments->resume, "Go on from the latest checkpoint, if there is one");
  command.add_flag("--continue", arguments->continues,
                   "As --resume, but new training data are taken from their start");
  command.add_flag("--profile", arguments->profile,
                   "Time each layer and collective in a few steps, and write a trace");
  command.add_flag("--progress", arguments->progress, "Draw the progress bar even without a terminal");
  command.callback([arguments, &world] {
    const std::optional<std::string> result = run(*arguments, world);
    if (!result) {
      throw Stopped();
    }
    print_result(world, *result);
  });
}

}  // namespace shoal::cli
