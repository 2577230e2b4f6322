#include "shoal/layers/dense/concat.h"
#include "shoal/layers/moe/moe.h"

namespace shoal {
namespace {

constexpr Index kMostExperts = 1024;
constexpr Index kMostSharedExperts = 64;

std::int32_t count_up_to_experts(Options& options, std::string_view key, Index fallback) {
  return static_cast<std::int32_t>(options.integer(key, fallback, {1, kMostExperts}));
}

void read_groups(Options& options, GateRule& rule) {
  rule.one_per_group = options.flag("one_per_group", false);
  rule.groups = count_up_to_experts(options, "groups", 1);
  require(rule.groups == 1 || options.has("kept_groups"),
          "{}: say in kept_groups how many of them a token may choose from", options.where("groups"));
  rule.kept_groups = count_up_to_experts(options, "kept_groups", 1);
  require(!rule.one_per_group || rule.groups == 1,
          "{}: one_per_group makes top_k groups of its own, so leave groups out", options.where("groups"));
  require(rule.experts % rule.scopes() == 0, "{}: with one_per_group, top_k = {} must divide the {} experts",
          options.where("top_k"), rule.top_k, rule.experts);
  require(rule.experts % rule.groups == 0, "{}: {} groups do not divide the {} experts",
          options.where("groups"), rule.groups, rule.experts);
  require(rule.kept_groups <= rule.groups, "{}: {} is more than groups = {}", options.where("kept_groups"),
          rule.kept_groups, rule.groups);
  const Index open = Index{rule.experts} / rule.groups * rule.kept_groups;
  require(open >= rule.top_k, "{}: the kept groups hold {} of the experts, which is fewer than top_k = {}",
          options.where("kept_groups"), open, rule.top_k);
}

GateRule read_gate(Options& options) {
  GateRule rule;
  rule.experts = static_cast<std::int32_t>(options.integer("experts", {}, {1, kMostExperts}));
  rule.top_k = count_up_to_experts(options, "top_k", smaller(2, rule.experts));
  require(rule.top_k <= rule.experts, "{}: {} is more than the {} experts", options.where("top_k"),
          rule.top_k, rule.experts);
  rule.is_sigmoid = options.choice("gate", {"softmax", "sigmoid"}, "softmax") == "sigmoid";
  read_groups(options, rule);
  rule.renormalizes = options.flag("renormalize", rule.top_k > 1);
  rule.weight_scale = static_cast<float>(options.number("weight_scale", 1, {1e-6, 1e6}));
  return rule;
}

RouterRule read_router(Options& options) {
  RouterRule rule{read_gate(options)};
  rule.capacity.factor = options.number("capacity_factor", 0, {0, kMostExperts});
  if (rule.capacity.factor > 0) {
    rule.capacity.order =
        options.choice_of("drop_order", {"position", "probs"}, CapacityRule::Order::position);
  } else {
    require(!options.has("drop_order"), "{}: nothing is dropped without a capacity_factor",
            options.where("drop_order"));
  }
  rule.bias_rate = static_cast<float>(options.number("bias_rate", 0, {0, 1}));
  rule.aux_weight = static_cast<float>(options.number("aux_weight", rule.bias_rate > 0 ? 0 : 1e-2, {0, 1e6}));
  rule.z_weight = static_cast<float>(options.number("z_weight", 0, {0, 1e6}));
  return rule;
}

}  // namespace

Value make_moe(LayerSpec& spec) {
  Options& options = spec.options;
  MoeConfig config{read_router(options)};
  const GateRule& gate = config.router.gate;
  const Index ranks = spec.graph.settings().keys.expert;
  require(gate.experts % ranks == 0, "{}: mesh.expert = {} does not divide the {} experts",
          options.where("experts"), ranks, gate.experts);
  const Value x = joined_inputs(spec);
  config.hidden =
      options.integer("hidden_dim", smaller(2 * spec.graph.info(x).width, kMostWidth), {1, kMostWidth});
  config.activation =
      options.choice_of("activation", {"swiglu", "silu", "relu"}, ExpertActivation::Kind::swiglu);
  config.shared_experts = options.integer("shared_experts", 0, {0, kMostSharedExperts});
  const bool is_alone =
      (gate.renormalizes && gate.top_k == 1) || (!gate.is_sigmoid && gate.scope_size() == 1);
  if (is_alone && gate.experts > 1) {
    spec.graph.warn(options.where(),
                    "each chosen score is normalised by itself, so every weight is the same and the task "
                    "cannot train the router");
  }
  return add_moe(spec.graph, spec.name, x, options.where(), config);
}

}  // namespace shoal
