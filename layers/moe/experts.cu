#include "shoal/framework/graph.h"
#include "shoal/framework/launch_packs.h"
#include "shoal/layers/moe/experts.h"

namespace shoal {
namespace {

using Way = GroupedProduct::Way;

struct KeptPacks {
  Pack first, opening, second;

  SHOAL_HOST_DEVICE KeptPacks(const ExpertActivation& activation, Index place, Index c)
      : first(load(activation.before, place, c)),
        opening(activation.opening(first, [](const Pack& x) { return sigmoid(x); })),
        second(activation.is_gated() ? load(activation.before, place, activation.hidden.cols + c) : Pack(1)) {
  }
};

struct Activate {
  ExpertRows::View rows;
  ExpertActivation activation;

  SHOAL_HOST_DEVICE void operator()(Index place, Index c) const {
    if (place < rows.places()) {
      const KeptPacks kept(activation, place, c);
      store(activation.hidden, place, c,
            ExpertActivation::forward(kept.first, kept.opening, kept.second, rows.weights[place]));
    }
  }
};

struct ActivateBackward {
  ExpertRows::View rows;
  ExpertActivation activation;
  Tensor d_hidden;

  SHOAL_HOST_DEVICE void operator()(Index place, PackLanes lanes) const {
    const std::int32_t assignment = rows.assignments[place];
    if (assignment == kNone) {
      return;
    }
    const Index cols = d_hidden.cols;
    const float d_weight = lanes.sum(cols, [&](Index c) {
      const KeptPacks kept(activation, place, c);
      const ExpertActivation::Slopes slopes = ExpertActivation::backward(
          kept.first, kept.opening, kept.second, rows.weights[place], load(d_hidden, place, c));
      store(activation.before.columns(0, cols), place, c, slopes.of_first);
      if (activation.is_gated()) {
        store(activation.before, place, cols + c, slopes.of_second);
      }
      return slopes.of_weight;
    });
    if (lanes.leader() && activation.d_weights.present()) {
      activation.d_weights.set(assignment, 0, d_weight);
    }
  }
};

Parameter& declare(Setup& setup, const std::string& name, Index count, std::array<Index, 2> matrix,
                   std::string labels, Initializer initializer) {
  std::vector<Index> shape(matrix.begin(), matrix.end());
  if (count > 0) {
    shape.insert(shape.begin(), count);
    labels.insert(labels.begin(), Labels::kWhole);
  }
  Parameter& parameter = setup.parameter(name, std::move(shape), initializer);
  parameter.labels = std::move(labels);
  parameter.stack_split.parts = count > 0 ? setup.expert_ranks() : 1;
  parameter.is_overwritten = true;
  return parameter;
}

}  // namespace

Experts::Experts(Setup& setup, std::string_view name, const Config& config, char label, ExpertRoom& room)
    : config_(config),
      type_(setup.graph().settings().compute_type),
      room_(room),
      up_(declare(setup, fmt::format("{}.up", name), config.count, {config.width, sections() * config.hidden},
                  {Labels::kWhole, label}, Initializer::xavier_uniform(config.width, config.hidden))),
      down_(declare(setup, fmt::format("{}.down", name), config.count, {config.hidden, config.width},
                    {label, Labels::kWhole}, Initializer::xavier_uniform(config.hidden, config.width))) {
  up_.column_dim.sections.assign(sections(), config.hidden);
}

GroupedKernels Experts::kernels(const Pass& pass) const {
  return choose_grouped_kernels(pass.device(), pass.tuned(), type_, config_.width, held_hidden());
}

ExpertRows::Shape Experts::shape_for(GroupedKernels kernels, Index assignments) const {
  return {up_.matrices().size(), assignments, block_of(kernels)};
}

Tensor Experts::forward(const Pass& pass, const Tensor& x, const Segments::View& groups, Index top_k,
                        const float* weights) {
  Saved& saved = saved_.of(pass, pass.device());
  saved.rows.arrange(shape_for(kernels(pass), groups.positions), groups, top_k, weights);
  return run(pass, saved, x, groups.positions);
}

Tensor Experts::forward(const Pass& pass, const Tensor& x) {
  Saved& saved = saved_.of(pass, pass.device());
  saved.rows.arrange_first(shape_for(kernels(pass), x.rows), pass.jagged().offsets + pass.jagged().samples);
  return run(pass, saved, x, x.rows);
}

Tensor Experts::run(const Pass& pass, Saved& saved, const Tensor& x, Index assignments) {
  Device& device = pass.device();
  saved.x = x;
  saved.assignments = assignments;
  const ExpertRows::View& rows = saved.rows.view();
  const bool is_fused = kernels(pass) == GroupedKernels::hopper;
  const Tensor before =
      pass.training() || !is_fused ? saved.before.resize(rows.capacity, up_.cols(), type_) : Tensor{};
  const Tensor hidden = saved.hidden.resize(rows.capacity, held_hidden(), type_);
  const ExpertActivation activation{config_.activation, before, hidden};
  const GroupedProduct up{rows, Way::inward, x, pass.weight(up_), before};
  if (is_fused) {
#if SHOAL_HAS_CUDA
    activate_on_hopper(device, up, activation);
#endif
  } else {
    grouped_product(device, kernels(pass), up, room_.of_products);
    for_packs(device, rows.capacity, hidden.cols, Activate{rows, activation});
  }
  const Tensor outputs = room_.results.resize(assignments, config_.width, type_);
  grouped_product(device, kernels(pass), {rows, Way::outward, hidden, pass.weight(down_), outputs},
                  room_.of_products);
  return outputs;
}

void Experts::pass_activation(const Pass& pass, const GroupedProduct& product,
                              const ExpertActivation& activation) {
#if SHOAL_HAS_CUDA
  if (kernels(pass) == GroupedKernels::hopper) {
    activate_backward_on_hopper(pass.device(), product, activation);
    return;
  }
#endif
  GroupedProduct stored = product;
  stored.out = room_.d_hidden.resize(product.rows.capacity, held_hidden(), type_);
  grouped_product(pass.device(), kernels(pass), stored, room_.of_products);
  for_packed_rows(pass.device(), product.rows.capacity,
                  ActivateBackward{product.rows, activation, stored.out});
}

Experts::Gradients Experts::backward(const Pass& pass, const Tensor& dy) {
  Device& device = pass.device();
  const Saved& saved = saved_[pass];
  const ExpertRows::View& rows = saved.rows.view();
  const GroupedKernels chosen = kernels(pass);
  const Tensor before = saved.before.view();
  const Tensor hidden = saved.hidden.view();
  const Index parts = chosen == GroupedKernels::hopper ? ceil_div(hidden.cols, kHopperTileCols) : 1;
  const Gradients gradients{
      room_.results.resize(saved.assignments, config_.width, type_),
      config_.count > 0 ? room_.d_weights.resize_packed(saved.assignments, parts) : Tensor{}};
  grouped_gradient(device, chosen, {rows, dy, hidden, true, pass.grad(down_)}, room_.of_products);
  pass_activation(pass, {rows, Way::inward, dy, transposed(pass.weight(down_))},
                  {config_.activation, before, hidden, gradients.of_weights});
  grouped_gradient(device, chosen, {rows, saved.x, before, false, pass.grad(up_)}, room_.of_products);
  grouped_product(device, chosen,
                  {rows, Way::outward, before, transposed(pass.weight(up_)), gradients.of_inputs},
                  room_.of_products);
  return gradients;
}

GroupedKernels Experts::planned_kernels(const NodeLoad& load) const {
  if (!load.on_gpu) {
    return GroupedKernels::cpu;
  }
  const bool is_fused =
      type_ == DType::bf16 && suits_hopper_kernels(config_.width, load.split.of(config_.hidden).size());
  return is_fused ? GroupedKernels::hopper : GroupedKernels::tiles;
}

Index Experts::saved_bytes(const NodeLoad& load, Index assignments) const {
  const Index hidden = load.split.of(config_.hidden).size();
  const ExpertRows::Shape shape = shape_for(planned_kernels(load), assignments);
  return shape.bytes() + shape.capacity() * (padded(sections() * hidden) + padded(hidden)) * size_of(type_);
}

Index Experts::passing_bytes(const NodeLoad& load, Index assignments) const {
  const Index hidden = load.split.of(config_.hidden).size();
  const GroupedKernels planned = planned_kernels(load);
  const ExpertRows::Shape shape = shape_for(planned, assignments);
  const Index d_hidden = planned == GroupedKernels::hopper ? 0 : shape.capacity() * padded(hidden);
  const Index terms = count_stretches(planned, shape.capacity(), config_.width, sections() * hidden) - 1;
  // A CPU gathers one expert's rows at a time.
  const Index floats = load.on_gpu ? terms * config_.width * padded(sections() * hidden)
                                   : 2 * assignments / shape.experts * padded(config_.width);
  return (assignments * padded(config_.width) + d_hidden) * size_of(type_) +
         (floats + assignments) * size_of(DType::f32);
}

}  // namespace shoal
