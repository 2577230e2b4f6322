#include "commands.h"
#include "shoal/engine/serving/prediction.h"
#include "shoal/engine/serving/top_items.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string model;
  std::string out;
  DeviceChoice device = DeviceChoice::automatic;
  PredictRequest request;
};

void run(Arguments& arguments, const World& world) {
  arguments.request.model = arguments.model;
  arguments.request.out = arguments.out == "-" ? "" : arguments.out;
  const std::unique_ptr<Device> device = open_device(world, arguments.device);
  predict(world.all(), *device, arguments.request);
}

}  // namespace

void add_predict(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  PredictRequest& request = arguments->request;
  CLI::App& command = *app.add_subcommand("predict", "Score data with an exported model, and print CSV");
  command.add_option("MODEL", arguments->model, "A file from `shoal export`")->required();
  command.add_option("DATA", request.data, "Files, globs or folders, of the kind that the model trained on")
      ->required();
  command.add_option("--top", request.top, "How many items to retrieve; 10 for each user of an event log")
      ->check(CLI::Range(Index{1}, TopItems::kMost));
  add_list_option(command, "--columns", request.columns, "Columns to copy to the results, by name or number")
      ->type_name("A,B");
  command.add_option("--time", request.time,
                     "When the users of an event log are asked; by default, at their latest events");
  command
      .add_option("--items", request.items,
                  "The items that two towers retrieve from; by default, those of DATA")
      ->type_name("FILES")
      ->allow_extra_args(false);
  command.add_option("--out", arguments->out, "Write to this file: Parquet if it ends in .parquet, else CSV")
      ->type_name("FILE");
  command.add_flag("--verbatim", request.verbatim, "Put no apostrophe before text that looks like a formula");
  command
      .add_option("--cache-rows", request.cache_rows,
                  "Keep the tables on the host, and so many rows on the GPU")
      ->check(CLI::Range(Index{1}, Index{1} << 40));
  add_set_option(command, request.assignments);
  add_device_option(command, arguments->device);
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
