#include "commands.h"
#include "shoal/engine/saved_run.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string checkpoint;
  std::vector<std::string> assignments;
  DeviceChoice device = DeviceChoice::automatic;
};

void run(const Arguments& arguments, const World& world) {
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  print_result(world, evaluate_saved(world.all(), *device, arguments.checkpoint, arguments.assignments));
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
