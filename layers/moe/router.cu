#include "shoal/framework/graph.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/moe/grouped_products.h"
#include "shoal/layers/moe/router.h"

namespace shoal {
namespace {

// So many bf16 numbers add up to an fp32 one, so tensor cores find the logits of the unrounded weights.
constexpr Index kBf16Terms = 3;
constexpr Index kCountsBefore = sizeof(TokenCounts) / sizeof(std::int64_t);

struct SplitIntoTerms {
  Tensor weight, terms;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    float rest = weight(r, c);
    for (Index column = c; column < terms.cols; column += weight.cols) {
      const std::uint16_t term = to_bf16(rest);
      terms.row<std::uint16_t>(r)[column] = term;
      rest -= from_bf16(term);
    }
  }
};

struct CountMine {
  Jagged micro_batch, step;
  const Segments::Range* ranges;
  std::int64_t* counts;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (i < kCountsBefore) {
      const Jagged& batch = i == 0 ? micro_batch : step;
      counts[i] = batch.offsets[batch.samples];
    } else {
      counts[i] = ranges[i - kCountsBefore].end - ranges[i - kCountsBefore].begin;
    }
  }
};

}  // namespace

Router::Router(Setup& setup, const RouterRule& rule)
    : rule_(rule),
      ranks_(setup.graph().service<Mixtures>().along_data()),
      tally_(setup.graph().service<Mixtures>().tallies().emplace_back(setup.graph().device(), setup.name(),
                                                                      rule)),
      weight_(setup.parameter("router.weight", {setup.input_info(0).width, rule.gate.experts},
                              Initializer::xavier_uniform(setup.input_info(0).width, rule.gate.experts))),
      weight_terms_(setup.graph().device()),
      capacity_(setup.graph().device(), ranks_, rule.gate, rule.capacity),
      real_tokens_(setup.graph().device()),
      of_products_(setup.graph().device()) {
  const Index experts = rule.gate.experts;
  if (rule.bias_rate > 0) {
    bias_ = &setup.statistic("router.bias", {experts});
  }
  const bool is_bf16 = setup.graph().settings().compute_type == DType::bf16;
  terms_ = setup.scratch((is_bf16 ? kBf16Terms : 1) * experts, Lifetime::forward, DType::f32);
  merits_ = setup.scratch(experts + (rule.gate.limits_groups() ? rule.gate.groups : 0), Lifetime::forward,
                          DType::f32);
  logits_ = setup.scratch(experts, Lifetime::saved, DType::f32);
  probabilities_ = setup.scratch(experts, Lifetime::saved, DType::f32);
  d_logits_ = setup.scratch(experts, Lifetime::backward);
}

Choices Router::choices(const Pass& pass) const {
  const Saved& saved = saved_[pass];
  return {pass.scratch(logits_), pass.scratch(probabilities_),
          saved.numbers.data() + pass.tokens() * rule_.gate.top_k, saved.experts.data(),
          saved.numbers.data()};
}

Router::Routes Router::routes(const Pass& pass) const {
  const Saved& saved = saved_[pass];
  return {saved.experts.data() + (drops(pass) ? pass.tokens() * rule_.gate.top_k : 0), saved.numbers.data(),
          saved.groups.view()};
}

void Router::find_logit_terms(const Pass& pass) {
  const Tensor terms = pass.scratch(terms_);
  Tensor weight = pass.master(weight_);
  if (terms.cols > weight.cols) {
    const Tensor split = weight_terms_.resize(weight.rows, terms.cols, DType::bf16);
    for_each(pass.device(), weight.rows, weight.cols, SplitIntoTerms{weight, split});
    weight = split;
  }
  gemm(pass.device(), pass.input(0), weight, {terms});
}

void Router::count(const Pass& pass) {
  Saved& saved = saved_[pass];
  const Index experts = rule_.gate.experts;
  std::int64_t* counts = saved.counts.resize(kCountsBefore + experts);
  for_each(pass.device(), saved.counts.size(),
           CountMine{pass.jagged(), pass.whole_batch().jagged, saved.groups.view().ranges, counts});
  ranks_.all_reduce(counts, saved.counts.size(), DType::i64, Reduction::sum);
  saved.aux.count({.probabilities = pass.scratch(probabilities_),
                   .assignments = counts + kCountsBefore,
                   .assignments_shape = {experts},
                   .dispatched_tokens = &saved.token_counts()->of_micro_batch,
                   .experts = experts,
                   .top_k = rule_.gate.top_k,
                   .has_groups = rule_.gate.one_per_group});
}

Router::Routes Router::forward(const Pass& pass) {
  Saved& saved = saved_.of(pass, pass.device());
  const Index assignments = pass.tokens() * rule_.gate.top_k;
  std::int32_t* chosen = saved.experts.resize((drops(pass) ? 2 : 1) * assignments);
  saved.numbers.resize(assignments + pass.tokens());
  find_logit_terms(pass);
  choose_experts(pass.device(), rule_.gate, pass.jagged(), pass.scratch(terms_), bias(pass),
                 pass.scratch(merits_), choices(pass));
  saved.groups.group(chosen, assignments, rule_.gate.experts);
  if (pass.training()) {
    count(pass);
  }
  if (drops(pass)) {
    capacity_.drop(pass.jagged(), pass.slice().micro_batch, choices(pass), saved.token_counts(),
                   chosen + assignments);
    saved.groups.group(chosen + assignments, assignments, rule_.gate.experts);
  }
  return routes(pass);
}

// As one expert's, since a plain product would multiply the rows of padding by 0, whatever they hold.
void Router::find_weight_gradient(const Pass& pass) {
  const Tensor x = pass.input(0);
  const GroupedKernels kernels = choose_grouped_kernels(pass.device(), pass.tuned(), x.type, x.cols, 1);
  real_tokens_.arrange_first({1, x.rows, block_of(kernels)}, pass.jagged().offsets + pass.jagged().samples);
  grouped_gradient(pass.device(), kernels,
                   {real_tokens_.view(), x, pass.scratch(d_logits_), false, pass.grad(weight_)},
                   of_products_);
}

void Router::backward(const Pass& pass, const AssignmentRows& d_weights) {
  Saved& saved = saved_[pass];
  const Choices chosen = choices(pass);
  // Along the tensor axis each rank has a term of the weights' gradients, and one adds the router's losses.
  const float mine = pass.adds_addends() ? 1 : 0;
  gate_backward(
      pass.device(), rule_.gate, pass.jagged(), chosen,
      {d_weights, saved.token_counts(), saved.aux.slopes(), mine * rule_.aux_weight, mine * rule_.z_weight},
      pass.scratch(d_logits_));
  pass.beside([&] {
    find_weight_gradient(pass);
    saved.aux.evaluate(chosen.probabilities);
    tally_.add(pass.is_first_micro_batch(), saved.token_counts(), saved.aux.results(),
               {chosen.log_totals, 1, pass.tokens(), pass.tokens()}, bias(pass));
  });
  if (pass.needs_grad(0)) {
    gemm(pass.device(), pass.scratch(d_logits_), transposed(pass.weight(weight_)), pass.grad(0));
  }
}

Index Router::summed_bytes(Index samples, Index longest) const {
  return (kCountsBefore + rule_.gate.experts) * size_of(DType::i64) +
         capacity_.summed_bytes(samples, longest);
}

// The choices, their weights, and their grouping.
Index Router::saved_bytes(const NodeLoad& load) const {
  const Index words = rule_.capacity.factor > 0 ? 5 : 4;
  return load.rows * (words * rule_.gate.top_k + 1) * size_of(DType::i32);
}

Index Router::held_bytes(const NodeLoad& load) const {
  const Index width = weight_.shape.front();
  const ExpertRows::Shape shape{1, load.rows, 1};
  const Index terms = count_stretches(GroupedKernels::tiles, load.rows, width, rule_.gate.experts) - 1;
  const Index floats = load.on_gpu ? terms * width * padded(rule_.gate.experts) : load.rows * padded(width);
  return shape.bytes() + floats * size_of(DType::f32) + capacity_.summed_bytes(1, 1);
}

}  // namespace shoal
