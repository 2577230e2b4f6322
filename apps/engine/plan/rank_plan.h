#pragma once

#include "shoal/engine/plan/table_plan.h"
#include "shoal/engine/usage.h"
#include "shoal/framework/pipeline_schedule.h"

namespace shoal {

// The dense work of one rank of the first share. The others along the data axis have as much, or less.
class RankPlan {
 public:
  // In bytes, beside the tables'.
  struct Memory {
    Index parameters = 0;  // With their gradients.
    Index optimizer = 0;
    Index activations = 0;
    Index messages = 0;
    Index layers = 0;  // Their own buffers, and the kernels' workspaces.
    Index batches = 0;
  };

  // In bytes. A node's are those of all micro-batches.
  struct NodeTraffic {
    MeshTraffic forward, backward;
  };

  RankPlan(const GraphData& distributed, int rank, Context& context, Model& model, const JobSample& sample);
  RankPlan(const RankPlan&) = delete;
  RankPlan& operator=(const RankPlan&) = delete;
  ~RankPlan() = default;

  int rank() const { return rank_; }
  int stage() const { return static_cast<int>(coordinate_[kPipelineAxis]); }
  TensorSplit along_tensor() const { return {mesh_.shape()[kTensorAxis], coordinate_[kTensorAxis]}; }
  bool runs(int layer) const;
  const GraphData& graph() const { return graph_; }
  const std::vector<ParameterLayout>& layouts() const { return layouts_; }
  // The ranks that sum a layout's gradients, and those that divide the experts.
  std::vector<int> copies(const ParameterLayout& layout) const;
  std::vector<int> expert_group() const;
  Index buckets(const ParameterLayout& layout) const;
  Index buckets() const;

  // `distinct` is how many ids the losses' table is asked for in each batch.
  Memory memory(std::span<const Index> distinct, const Job& job) const;
  // These two are the mean of a step.
  NodeTraffic traffic_of(const NodeInfo& node) const;
  MeshTraffic traffic() const;

 private:
  Index reshard_bytes(Placement from, Placement to, Index rows, Index width, DType type) const;
  NodeTraffic traffic_of(const NodeInfo& node, const Batch& batch, Index micro_batch) const;
  Index message_memory(const Batch& batch, std::span<const Index> in_flight) const;
  Index gpu_workspaces(const Batch& batch) const;
  Index layer_memory(const Batch& batch, Index distinct, std::span<const Index> in_flight) const;

  int rank_;
  const ProcessMesh& mesh_;
  std::vector<Index> coordinate_;
  Model& model_;
  const JobSample& sample_;
  bool on_gpus_;
  GraphData graph_;
  std::vector<ParameterLayout> layouts_;
  // The elements that a reshard sends, by its placements and shape.
  mutable std::map<std::array<Index, 6>, Index> known_reshards_;
};

}  // namespace shoal
