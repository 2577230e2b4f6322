#include "shoal/engine/plan/step_time.h"

#include <algorithm>

namespace shoal {
namespace {

using SegmentTime = PipelineSchedule::SegmentTime;

constexpr double kFloat = sizeof(float);
constexpr int kTableKernels = 12;  // Those that do not run ahead.

// What a reduction puts on a rank's link in a ring.
double on_the_link(const Traffic& traffic, Index ranks) {
  const double share = 1 - 1 / static_cast<double>(ranks);
  return static_cast<double>(traffic.sent) + 2 * share * static_cast<double>(traffic.reduced);
}

class Projector {
 public:
  Projector(const Job& job, const ProcessMesh& mesh, const JobSample& sample)
      : cluster_(job.cluster),
        mesh_(mesh),
        batch_(sample.batches.front().batch()),
        micro_batches_(static_cast<double>(batch_.slices.size())),
        samples_(sample.samples_of(batch_, 0)) {}

  // For one micro-batch.
  void add_node(const RankPlan& rank, const NodeInfo& node, SegmentTime& time) const {
    const RankPlan::NodeTraffic traffic = rank.traffic_of(node);
    if (node.kind == NodeInfo::Kind::send) {
      time.link += seconds(rank, traffic.forward);
    } else if (node.kind != NodeInfo::Kind::receive) {
      const double forward = compute(rank.graph(), node);
      time.forward += forward + seconds(rank, traffic.forward);
      time.backward += 2 * forward + seconds(rank, traffic.backward);
    }
  }

  double tables(std::span<const TablePlan> plans, std::size_t asker) const {
    TablePlan::Cost total;
    for (const TablePlan& table : plans) {
      total.row_bytes += table.cost_of(asker).row_bytes;
      total.gradient_bytes += table.cost_of(asker).gradient_bytes;
      total.host_bytes += table.cost_of(asker).host_bytes;
      total.touched_bytes += table.cost_of(asker).touched_bytes;
    }
    const auto exchange = [this](double bytes) {
      return bytes > 0 ? cluster_.all_to_all(bytes, mesh_.size()) : 0;
    };
    return exchange(total.row_bytes) + exchange(total.gradient_bytes) +
           cluster_.compute(0, total.touched_bytes, kTableKernels) +
           1e-9 * total.host_bytes / cluster_.host_gb_per_s;
  }

  double along_data(const RankPlan& rank, const ParameterLayout& layout, double bytes) const {
    const auto buckets = static_cast<double>(std::max<Index>(rank.buckets(layout), 1));
    return buckets * cluster_.along(rank.copies(layout), bytes / buckets);
  }

 private:
  // For one micro-batch.
  double seconds(const RankPlan& rank, MeshTraffic traffic) const {
    const auto along = [&](const std::vector<int>& ring, const Traffic& part) {
      return cluster_.along(ring, on_the_link(part, count_of(ring)) / micro_batches_);
    };
    double total = traffic.experts() == Traffic{} ? 0 : along(rank.expert_group(), traffic.experts());
    for (const int axis : {kPipelineAxis, kDataAxis, kTensorAxis}) {
      total +=
          traffic.along(axis) == Traffic{} ? 0 : along(mesh_.group(rank.rank(), axis), traffic.along(axis));
    }
    return total;
  }

  double products(const NodeInfo& node) const {
    const Batch& view = *batch_.in(node.space.view);
    const std::vector<std::int32_t>& offsets = view.outline.offsets;
    if (node.cost.per_pair == 0) {
      return (node.cost.per_token + static_cast<double>(node.extras.products_per_pair * samples_)) *
             static_cast<double>(rows_in(batch_, 0, node.space));
    }
    double total = 0;
    for (std::size_t sample = 0; sample + 1 < offsets.size(); ++sample) {
      total += node.cost.of(offsets[sample + 1] - offsets[sample]);
    }
    return total / micro_batches_;
  }

  double compute(const GraphData& graph, const NodeInfo& node) const {
    const bool is_lookup = node.output.exists() && graph.values[node.output.index].looked_up;
    if (is_lookup || node.joins_inputs || node.is_alias) {
      return 0;
    }
    Index bytes = 0;
    const auto touch = [&](Index width, DType type, RowSpace space) {
      bytes += rows_in(batch_, 0, space) * width * size_of(type);
    };
    std::vector<Value> values = node.inputs;
    values.push_back(node.output);
    for (const Value value : values) {
      if (value.exists() && graph.values[value.index].is_matrix()) {
        touch(graph.values[value.index].width, graph.values[value.index].type,
              graph.values[value.index].space);
      }
    }
    for (const ScratchInfo& scratch : node.scratch) {
      touch(scratch.lifetime == Lifetime::backward ? 0 : 2 * scratch.width, scratch.type, node.space);
    }
    return cluster_.compute(products(node) / static_cast<double>(node.split.parts),
                            static_cast<double>(bytes));
  }

  const Cluster& cluster_;
  const ProcessMesh& mesh_;
  const Batch& batch_;
  double micro_batches_;
  Index samples_;
};

}  // namespace

StepTime project_step(const Job& job, const ProcessMesh& mesh, const JobSample& sample,
                      const std::deque<RankPlan>& ranks, std::span<const TablePlan> tables, Index states) {
  const Projector projector(job, mesh, sample);
  const auto stages = static_cast<int>(job.mesh.pipeline);
  const PipelineSchedule schedule(stages, static_cast<int>(job.mesh.chunks),
                                  count_of(sample.batches.front().batch().slices));
  std::vector<SegmentTime> times(schedule.segments());
  StepTime step;
  for (std::size_t asker = 0; asker < ranks.size(); ++asker) {
    const RankPlan& rank = ranks[asker];
    step.tables = std::max(step.tables, projector.tables(tables, asker));
    if (rank.along_tensor().coordinate > 0) {
      continue;
    }
    for (const NodeInfo& node : rank.graph().nodes) {
      projector.add_node(rank, node, times[node.chunk * stages + rank.stage()]);
    }
    double sums = 0;
    double update = 0;
    for (const ParameterLayout& layout : rank.layouts()) {
      // With sharded state, half the ring's bytes are the updates' way back.
      const double ring = on_the_link({.reduced = layout.size()}, count_of(rank.copies(layout))) * kFloat;
      const double later = job.mesh.shards_optimizer ? ring / 2 : 0;
      sums += projector.along_data(rank, layout, ring - later);
      const double touched = kFloat * static_cast<double>(layout.share() * (3 + 2 * states));
      update += job.cluster.compute(0, touched) + (later > 0 ? projector.along_data(rank, layout, later) : 0);
    }
    step.gradients = std::max(step.gradients, sums - times[rank.stage()].backward);
    step.update = std::max(step.update, update);
  }
  step.layers = schedule.duration(times);
  return step;
}

}  // namespace shoal
