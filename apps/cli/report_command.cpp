#include "commands.h"
#include "shoal/engine/report/report.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::vector<std::string> runs;
  std::string out;
};

void run(const Arguments& arguments, const World& world) {
  on_first_rank(world.all(),
                [&] { write_report({arguments.runs.begin(), arguments.runs.end()}, arguments.out); });
}

}  // namespace

void add_report(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("report", "Draw one or several runs as a self-contained HTML page");
  command.add_option("RUN", arguments->runs, "The folders of runs, which may still be going")->required();
  command.add_option("--out", arguments->out, "The page to write")->type_name("FILE.html")->required();
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
