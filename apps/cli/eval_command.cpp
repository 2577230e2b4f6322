#include "commands.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/serving/model_report.h"
#include "shoal/io/model_file.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string checkpoint;
  std::vector<std::string> assignments;
  DeviceChoice device = DeviceChoice::automatic;
};

void run(const Arguments& arguments, const World& world) {
  if (all_gather(world.all(), static_cast<int>(means_model(arguments.checkpoint))).front() != 0) {
    const std::unique_ptr<Device> device = open_device(world, arguments.device);
    print_result(world, evaluate_model(world.all(), *device, arguments.checkpoint, arguments.assignments));
    return;
  }
  const std::filesystem::path step_folder = resolve_checkpoint(world.all(), arguments.checkpoint);
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  print_result(world, evaluate_checkpoint(world.all(), *device, step_folder, arguments.assignments));
}

}  // namespace

void add_eval(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command =
      *app.add_subcommand("eval", "Print the test metrics of a checkpoint or an exported model");
  command.add_option("CHECKPOINT", arguments->checkpoint, "A run's folder, one step of it, or a model")
      ->required();
  add_set_option(command, arguments->assignments);
  add_device_option(command, arguments->device);
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
