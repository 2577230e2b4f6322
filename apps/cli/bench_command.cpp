#include "commands.h"
#include "shoal/bench/benchmarks.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::vector<std::string> names;
  DeviceChoice device = DeviceChoice::automatic;
  std::string data;
  bool json = false;
};

void run(const Arguments& arguments, const World& world) {
  const std::vector<std::string> names = choose_benchmarks(arguments.names);
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  Context context(world.all(), *device);
  for (const std::string& name : names) {
    const BenchmarkResult result = run_benchmark(name, context, arguments.data);
    print_result(world, arguments.json ? result.to_json() : result.to_text());
  }
}

}  // namespace

void add_bench(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("bench", "Time the code that training and serving run");
  command.add_option("NAME", arguments->names, "Which benchmarks; all, if none is named");
  add_device_option(command, arguments->device);
  command.add_option("--data", arguments->data, "Files like Criteo's for read-tsv or read-parquet to read")
      ->type_name("FILES");
  command.add_flag("--json", arguments->json, "Print one JSON object a line");
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
