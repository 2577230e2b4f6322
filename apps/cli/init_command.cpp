#include <fmt/format.h>

#include "commands.h"
#include "shoal/engine/first_job.h"

namespace shoal::cli {
namespace {

void run(const FirstJobRequest& arguments, const World& world) {
  FirstJob job;
  on_first_rank(world.all(), [&] { job = make_first_job(arguments); });
  for (const std::string& warning : job.warnings) {
    fmt::print(stderr, "shoal: warning: {}\n", warning);
  }
  // Printing adds the last line break.
  print_result(world, job.toml.substr(0, job.toml.rfind('\n')));
}

}  // namespace

void add_init(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<FirstJobRequest>();
  CLI::App& command = *app.add_subcommand("init", "Print a job for some data, from their columns");
  command.add_option("DATA", arguments->patterns, "Files, globs or folders, of text or Parquet")->required();
  command.add_option("--label", arguments->label, "The column to predict: a name, or a number from 1")
      ->type_name("COLUMN");
  command.add_option("--delimiter", arguments->delimiter, "What stands between cells, if the guess is wrong");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
