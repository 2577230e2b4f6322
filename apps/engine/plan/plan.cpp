#include "shoal/engine/plan/plan.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "shoal/comm/cores.h"
#include "shoal/engine/plan/plan_text.h"
#include "shoal/engine/plan/step_time.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;
using Kind = NodeInfo::Kind;

std::string name_of(Placement placement) {
  if (placement.is_shard()) {
    return fmt::format("S({})", placement.dim);
  }
  return placement.is_partial() ? "P" : "R";
}

std::string collective_of(Placement from, Placement to) {
  if (from == to) {
    return "none";
  }
  if (from.is_partial()) {
    return to.is_shard() ? "reduce-scatter" : "all-reduce";
  }
  return from.is_shard() ? "all-gather" : "slice";
}

class Planner {
 public:
  Planner(Context& context, Job& job)
      : job_(job), model_(context, job), graph_(model_.graph().distributed()) {
    sample_ = take_sample(context, job, model_);
    std::vector<TablePlan::Asker> askers;
    for (const int first_of_stage : mesh().group(mesh().process_ids().front(), kPipelineAxis)) {
      for (const int id : mesh().group(first_of_stage, kTensorAxis)) {
        const RankPlan& rank = ranks_.emplace_back(graph_, id, context, model_, sample_);
        askers.push_back({id, rank.along_tensor(), [&rank](int layer) {
                            return rank.runs(layer);
                          }});
      }
    }
    for (std::size_t table = 0; table < model_.table_specs().size(); ++table) {
      tables_.emplace_back(context, model_, table, sample_, askers);
    }
  }

  Json to_json(bool on_gpus) {
    const std::vector<Index>& shape = mesh().shape();
    Json json{{"mesh",
               {{"pipeline", shape[kPipelineAxis]},
                {"data", shape[kDataAxis] / job_.mesh.expert},
                {"expert", job_.mesh.expert},
                {"tensor", shape[kTensorAxis]},
                {"chunks", job_.mesh.chunks},
                {"shard_optimizer", job_.mesh.shards_optimizer}}},
              {"device", on_gpus ? "cuda" : "cpu"},
              {"precision", model_.graph().settings().compute_type == DType::bf16 ? "bf16" : "fp32"},
              {"batch_size", sample_.batch_size()},
              {"micro_batches", sample_.batches.front().batch().slices.size()},
              {"sampled_batches", sample_.batches.size()},
              {"tables", Json::array()}};
    for (const TablePlan& table : tables_) {
      json["tables"].push_back(describe(table));
    }
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      json["ranks"].push_back(describe_rank(rank));
    }
    json["projection"] = project();
    json["warnings"] = warnings(json["ranks"]);
    return json;
  }

 private:
  const ProcessMesh& mesh() { return model_.graph().settings().mesh; }

  static Json describe(const TablePlan& table) {
    const TableSpec& spec = table.spec();
    return {{"name", spec.name},
            {"sharding", kShardingNames[static_cast<std::size_t>(spec.sharding)]},
            {"chosen", spec.chooses_sharding},
            {"rows", table.rows()},
            {"rows_from", table.source_of_rows()},
            {"bytes_per_rank", table.device_bytes()},
            {"host_bytes_per_rank", table.host_bytes()}};
  }

  Json describe(const RankPlan& rank, const NodeInfo& node) const {
    constexpr std::array kKinds{"layer", "reshard", "collective", "send", "receive"};
    Json json{
        {"name", node.name}, {"kind", kKinds[static_cast<std::size_t>(node.kind)]}, {"chunk", node.chunk}};
    if (const Value value = node.kind == Kind::send ? node.inputs.front() : node.output; value.exists()) {
      json["placement"] = name_of(along_tensor(graph_.values[value.index].distribution));
      json["width"] = rank.graph().values[value.index].width;
    }
    if (const Conversion& change = node.conversion; node.kind == Kind::collective) {
      const bool has_gradient = !graph_.values[node.inputs.front().index].is_field();
      json["forward"] = collective_of(change.from, change.to);
      json["backward"] = has_gradient ? collective_of(change.gradient, gradient_of(change.from)) : "none";
    }
    for (std::size_t i = 0; i < graph_.parameters.size(); ++i) {
      if (const Parameter& piece = rank.graph().parameters[i]; piece.layer == node.layer) {
        json["parameters"].push_back({{"name", piece.name},
                                      {"placement", name_of(along_tensor(graph_.parameters[i].distribution))},
                                      {"shape", piece.shape},
                                      {"elements", piece.rows() * piece.cols()}});
      }
    }
    const RankPlan::NodeTraffic traffic = rank.traffic_of(node);
    json["bytes_per_step"] = traffic.forward.total_bytes() + traffic.backward.total_bytes();
    return json;
  }

  Json describe_memory(std::size_t asker) const {
    Index rows = 0;
    Index lookups = Shards::kMostTables * Index{sizeof(TableCounters) + sizeof(StepCoefficients)};
    std::span<const Index> distinct;
    for (const TablePlan& table : tables_) {
      rows += table.device_bytes();
      lookups += table.cost_of(asker).step_memory;
      distinct = table.serves_losses() ? table.cost_of(asker).distinct : distinct;
    }
    const RankPlan::Memory dense = ranks_[asker].memory(distinct, job_);
    return {{"tables", rows},
            {"lookups", lookups},
            {"parameters", dense.parameters},
            {"optimizer", dense.optimizer},
            {"activations", dense.activations},
            {"messages", dense.messages},
            {"layers", dense.layers},
            {"batches", dense.batches}};
  }

  Json describe_rank(std::size_t asker) {
    const RankPlan& rank = ranks_[asker];
    MeshTraffic traffic = rank.traffic();
    for (const TablePlan& table : tables_) {
      const TablePlan::Cost& cost = table.cost_of(asker);
      traffic.tables().sent += std::llround(cost.id_bytes + cost.row_bytes + cost.gradient_bytes);
    }
    traffic.tables().reduced = model_.clips() && mesh().size() > 1 ? Index{sizeof(double)} : 0;
    const Json memory = describe_memory(asker);
    Index total = 0;
    for (const Json& part : memory) {
      total += part.get<Index>();
    }
    Json json{
        {"rank", rank.rank()}, {"coordinate", mesh().coordinate(rank.rank())}, {"memory_bytes", total},
        {"memory", memory},    {"bytes_per_step", traffic.to_json()},          {"buckets", rank.buckets()}};
    for (const NodeInfo& node : rank.graph().nodes) {
      json["graph"].push_back(describe(rank, node));
    }
    return json;
  }

  std::vector<std::string> warnings(const Json& ranks) const {
    std::vector<std::string> all = graph_.warnings;
    all.insert(all.end(), sample_.warnings.begin(), sample_.warnings.end());
    Index most = 0;
    for (const Json& rank : ranks) {
      most = std::max(most, rank["memory_bytes"].get<Index>());
    }
    if (static_cast<double>(most) > 1e9 * job_.cluster.memory_gb) {
      all.push_back(fmt::format("the job does not fit: a rank needs {:.4g} GB, and cluster.memory_gb is {:g}",
                                1e-9 * static_cast<double>(most), job_.cluster.memory_gb));
    }
    for (const TablePlan& table : tables_) {
      if (const std::optional<double> share = table.skew()) {
        all.push_back(fmt::format(
            R"(one rank would hold {:.0f}% of the rows of table '{}', and each is planned as that one; sharding = "hashed" spreads them evenly)",
            100 * *share, table.spec().name));
      }
      if (table.rows_of_a_rank() > Table::kMostSlots) {
        all.push_back(fmt::format("table '{}' does not fit: a rank would hold {} rows, and the limit is {}",
                                  table.spec().name, table.rows_of_a_rank(), Table::kMostSlots));
      }
    }
    return all;
  }

  Json project() {
    Json speeds;
    for (const auto& [key, figure] : job_.cluster.figures()) {
      speeds[key] = figure;
    }
    const StepTime step =
        project_step(job_, mesh(), sample_, ranks_, tables_, count_of(model_.rule().state_names()));
    return {{"step_ms", 1e3 * step.total()},
            {"samples_per_s", static_cast<double>(sample_.batch_size()) / step.total()},
            {"parts_ms",
             {{"tables", 1e3 * step.tables},
              {"layers", 1e3 * step.layers},
              {"gradients", 1e3 * step.gradients},
              {"update", 1e3 * step.update}}},
            {"cluster", speeds}};
  }

  const Job& job_;
  Model model_;
  GraphData graph_;
  JobSample sample_;
  std::deque<RankPlan> ranks_;
  std::vector<TablePlan> tables_;
};

}  // namespace

std::string plan(Job& job, const PlanRequest& request) {
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  const std::unique_ptr<Device> cpu = make_cpu_device(claim_cores(0, 1));
  Context context(*alone, *cpu, {.ranks = request.ranks, .on_gpus = request.on_gpus});
  const Json json = Planner(context, job).to_json(request.on_gpus);
  context.warn(json["warnings"].get<std::vector<std::string>>());
  return request.as_json ? json.dump(-1, ' ', false, Json::error_handler_t::replace) : describe_plan(json);
}

}  // namespace shoal
