#include "commands.h"
#include "shoal/engine/inspection.h"

namespace shoal::cli {
namespace {

void run(const InspectRequest& arguments, const World& world) {
  std::string report;
  on_first_rank(world.all(), [&] { report = inspect(arguments); });
  print_result(world, report);
}

}  // namespace

void add_inspect(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<InspectRequest>();
  CLI::App& command = *app.add_subcommand(
      "inspect", "Describe a checkpoint or a model, or how each column of some data is read");
  command
      .add_option("PATH", arguments->paths,
                  "A run's folder or one step of it; a model; or files, globs or folders of data")
      ->required();
  command.add_flag("--json", arguments->as_json, "Print one JSON object");
  command.add_flag("--verify", arguments->verify, "Read the whole checkpoint or model, and check it");
  command.add_option("--rows", arguments->rows, "How many values of each column to show")
      ->check(CLI::Range(0, 1'000'000));
  command.add_option("--delimiter", arguments->delimiter, "What stands between cells, if the guess is wrong");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
