#include "shoal/engine/announcement.h"

#include "shoal/framework/wording.h"

namespace shoal {
namespace {

std::string describe_mesh(Context& context, const MeshKeys& keys) {
  const std::vector<Index>& shape = context.groups().mesh().shape();
  const Index data = shape[kDataAxis] / keys.expert;
  if (data == context.ranks().size()) {
    return "";
  }
  const std::string experts = keys.expert > 1 ? fmt::format(" x expert {}", keys.expert) : "";
  return fmt::format(" (pipeline {} x data {}{} x tensor {})", shape[kPipelineAxis], data, experts,
                     shape[kTensorAxis]);
}

}  // namespace

void announce_run(Context& context, const Job& job, const Graph& graph, const std::string& data_summary,
                  const std::vector<std::string>& data_warnings) {
  fmt::print(stderr, "{}; {}{} on {}, in {}\n", data_summary, counted(context.ranks().size(), "rank"),
             describe_mesh(context, job.mesh), context.device().name(),
             graph.settings().compute_type == DType::bf16 ? "bf16" : "fp32");
  context.warn(graph.data().warnings);
  context.warn(data_warnings);
  if (job.train.micro_batches < job.mesh.pipeline) {
    context.warn(
        {fmt::format("with train.micro_batches = {}, the {} stages mostly wait for each other; take four "
                     "or more for each stage",
                     job.train.micro_batches, job.mesh.pipeline)});
  }
}

void announce_resume(Index step, bool is_done) {
  fmt::print(stderr, "resuming after step {}{}\n", step, is_done ? ", with nothing left to train" : "");
}

void announce_changes(const Outset& outset, const std::vector<std::string>& data_notes) {
  for (const JobChange& change : outset.changes) {
    fmt::print(stderr, "  {}\n", change.message);
  }
  for (const auto& notes : {outset.notes, data_notes}) {
    for (const std::string& note : notes) {
      fmt::print(stderr, "{}\n", note);
    }
  }
}

}  // namespace shoal
