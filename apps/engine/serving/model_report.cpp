#include "shoal/engine/serving/model_report.h"

#include <nlohmann/json.hpp>

#include "shoal/engine/job_data.h"
#include "shoal/engine/serving/served_graph.h"
#include "shoal/io/metric_log.h"

namespace shoal {

std::string evaluate_model(Communicator& ranks, Device& device, const std::filesystem::path& path,
                           const std::vector<std::string>& assignments) {
  Context context(ranks, device);
  std::unique_ptr<ServedModel> model;
  std::unique_ptr<Program> program;
  std::unique_ptr<ServedGraph> graph;
  collectively(ranks, [&] {
    model = std::make_unique<ServedModel>(device, path, assignments);
    program = std::make_unique<Program>(model->description().program_to_evaluate());
    graph = std::make_unique<ServedGraph>(context, *program, *model);
    require(program->retrieves() || !graph->row_heads().empty(),
            "{}: no output of this model is that of a loss, so it has no metrics", path.string());
  });
  const JobData data =
      open_data(context, program->job, *graph, Purpose::evaluate, model->description().state());
  require(data.test != nullptr, "this model's run had no test data; name a file with --set data.test=FILE");
  context.warn(data.warnings);
  return MetricLog::format_line(model->step(), "test", data.test->evaluate());
}

nlohmann::ordered_json describe_model(const std::filesystem::path& path, bool verify) {
  using Json = nlohmann::ordered_json;
  const ModelReader file(path);
  if (verify) {
    file.verify();
  }
  const Description description(file.description(), file.name());
  const Program program = description.program_for(description.outputs());
  Json report{{"kind", "model"},
              {"path", file.name()},
              {"format_version", file.format_version()},
              {"step", file.step()},
              {"bytes", file.bytes()},
              {"verified", verify},
              {"reads", program.job.data.rows ? "rows" : "events"},
              {"inputs", program.sources()}};
  for (const char* part : {"fixed", "outputs", "tables", "layers", "dense"}) {
    report[part] = Json::object();
  }
  for (const ColumnSpec& column : program.format().columns) {
    if (column.constant) {
      report["fixed"][column.name] = *column.constant;
    }
  }
  for (const ModelOutput& output : description.outputs()) {
    report["outputs"][output.name] = {{"type", output.type()}, {"inputs", output.inputs}};
  }
  for (const StoredTable& table : file.tables()) {
    report["tables"][table.name] = {{"rows", table.rows},
                                    {"dim", table.dim},
                                    {"precision", name_of(coding_of(table, file.name()).precision)},
                                    {"trained_rows", table.trained_rows},
                                    {"bytes", table.rows * table.row_bytes}};
  }
  for (const ModelNode& node : description.nodes()) {
    report["layers"][node.name] = {{"type", node.type}, {"inputs", node.inputs}};
  }
  for (const DenseRecord& record : file.dense()) {
    report["dense"][record.name] = record.shape;
  }
  return report;
}

}  // namespace shoal
