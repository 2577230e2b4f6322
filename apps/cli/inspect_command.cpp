#include "commands.h"
#include "shoal/engine/inspection.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string path;
  bool json = false;
  bool verify = false;
};

void run(const Arguments& arguments, const World& world) {
  std::string report;
  on_first_rank(world.all(), [&] { report = inspect(arguments.path, arguments.verify, arguments.json); });
  print_result(world, report);
}

}  // namespace

void add_inspect(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("inspect", "Describe a checkpoint or an event log");
  command.add_option("PATH", arguments->path, "A run's folder, one step of it, or a data file")->required();
  command.add_flag("--json", arguments->json, "Print one JSON object");
  command.add_flag("--verify", arguments->verify, "Read the whole checkpoint, and check it");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
