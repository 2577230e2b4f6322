#include <unistd.h>

#include "commands.h"
#include "shoal/engine/trainer.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string job;
  std::string out;
  std::vector<std::string> assignments;
  DeviceChoice device = DeviceChoice::automatic;
  bool resume = false;
  bool progress = false;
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

void run(const Arguments& arguments, const World& world) {
  std::unique_ptr<Job> job;
  collectively(world.all(),
               [&] { job = std::make_unique<Job>(read_job(arguments.job, arguments.assignments)); });
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  Context context(world.all(), *device, job->mesh);
  const bool bar = arguments.progress || errors_reach_a_terminal(world);
  print_result(world, train(context, *job, {arguments.out, arguments.resume, bar}));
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
  command.add_flag("--progress", arguments->progress, "Draw the progress bar even without a terminal");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
