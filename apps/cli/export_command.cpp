#include "commands.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/serving/exporter.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string checkpoint;
  std::string model;
  std::string keep_by = "count";
  ExportRequest request;
};

void run(Arguments& arguments, const World& world) {
  ExportRequest& request = arguments.request;
  request.step_folder = resolve_checkpoint(world.all(), arguments.checkpoint);
  request.model = arguments.model;
  request.keep_by = arguments.keep_by == "count" ? KeepBy::count : KeepBy::norm;
  std::string summary;
  on_first_rank(world.all(), [&] { summary = export_model(request); });
  print_result(world, summary);
}

}  // namespace

void add_export(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  ExportRequest& request = arguments->request;
  CLI::App& command = *app.add_subcommand("export", "Make one self-contained model file of a checkpoint");
  command.add_option("CHECKPOINT", arguments->checkpoint, "A run's folder, or one step of it")->required();
  command.add_option("MODEL", arguments->model, "The file to write, such as model.h5")->required();
  add_list_option(command, "--precision", request.precisions,
                  "Of the tables: fp32 (the default), fp16, fp8, int8, int4 or int2")
      ->type_name("[TABLE=]PRECISION");
  add_list_option(command, "--keep", request.keeps, "The share of each table's rows that stays")
      ->type_name("[TABLE=]FRACTION");
  command
      .add_option("--keep-by", arguments->keep_by,
                  "Which rows stay: the most often seen, or those of the largest norm")
      ->check(CLI::IsMember({"count", "norm"}))
      ->capture_default_str();
  add_list_option(command, "--outputs", request.graph.outputs,
                  "The losses or other layers to keep; by default, the losses")
      ->type_name("A,B");
  add_list_option(command, "--leaf", request.graph.leaves, "Types of layers that stay one node")
      ->type_name("A,B");
  command.add_option("--fix", request.graph.fixed, "Give a column one value for good; may be repeated")
      ->type_name("COLUMN=VALUE")
      ->allow_extra_args(false);
  add_set_option(command, request.assignments);
  command.callback([arguments, &world] { run(*arguments, world); });
}

}  // namespace shoal::cli
