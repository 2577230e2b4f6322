// Ratios of scores are softmaxes of their logarithms, so no epsilon is needed and nothing divides by zero.
#include "shoal/framework/launch.h"
#include "shoal/layers/dense/softmax.h"
#include "shoal/layers/moe/gate.h"

namespace shoal {
namespace {

using Workers = LanesOf<4>;

SHOAL_HOST_DEVICE float log_sigmoid(float x) {
  return smaller(x, 0.0F) - log1pf(exponential(-fabsf(x)));
}

// A walk over values from the largest down. Of equal ones, the first comes first.
struct Descent {
  float value = INFINITY;
  std::int32_t index = -1;

  SHOAL_HOST_DEVICE bool is_before(const float* values, Index i) const {
    return values[i] < value || (values[i] == value && i > index);
  }

  SHOAL_HOST_DEVICE void step(Workers lanes, const float* values, std::int32_t count) {
    const float next =
        lanes.highest(count, [&](Index i) { return is_before(values, i) ? values[i] : -INFINITY; });
    const float first = -lanes.highest(count, [&](Index i) {
      return is_before(values, i) && values[i] == next ? -static_cast<float>(i) : -INFINITY;
    });
    // Among NaNs any will do: the loss is then not finite either.
    index = first < static_cast<float>(count) ? static_cast<std::int32_t>(first) : (index + 1) % count;
    value = next;
  }
};

struct Choose {
  GateRule rule;
  Jagged jagged;
  Tensor terms, bias, all_merits;
  Choices out;

  SHOAL_HOST_DEVICE void operator()(Index t, Workers lanes) const {
    if (jagged.is_padding(t)) {
      leave_out(t, lanes);
      return;
    }
    float* logits = out.logits.row<float>(t);
    const float* term = terms.row<float>(t);
    lanes.each(rule.experts, [&](Index e) {
      float total = 0;
      for (Index c = e; c < terms.cols; c += rule.experts) {
        total += term[c];
      }
      logits[e] = total;
    });
    lanes.meet();
    const Softmax of_all = Softmax::of(lanes, rule.experts, [&](Index e) { return logits[e]; });
    for (std::int32_t scope = 0; scope < rule.scopes(); ++scope) {
      choose_within(t, scope, of_all, lanes);
    }
    if (lanes.leader()) {
      out.log_totals[t] = of_all.log_total();
    }
    lanes.meet();
    weigh(out.weights + t * rule.top_k, lanes);
  }

  SHOAL_HOST_DEVICE void leave_out(Index t, Workers lanes) const {
    lanes.each(rule.experts, [&](Index e) { out.probabilities.row<float>(t)[e] = 0; });
    lanes.each(rule.top_k, [&](Index slot) {
      out.experts[t * rule.top_k + slot] = kNone;
      out.weights[t * rule.top_k + slot] = 0;
    });
    if (lanes.leader()) {
      out.log_totals[t] = 0;
    }
  }

  // Leaves the logarithms of the chosen scores in place of the weights.
  SHOAL_HOST_DEVICE void choose_within(Index t, std::int32_t scope, Softmax of_all, Workers lanes) const {
    const std::int32_t size = rule.scope_size();
    const std::int32_t first = scope * size;
    const float* logits = out.logits.row<float>(t) + first;
    float* merits = all_merits.row<float>(t) + first;
    const auto log_score = [&](Index e) {
      return rule.is_sigmoid ? log_sigmoid(logits[e]) : logits[e];
    };
    const Softmax softmax =
        rule.is_sigmoid || rule.one_per_group ? Softmax::of(lanes, size, log_score) : of_all;
    lanes.each(size, [&](Index e) {
      const float probability = softmax(log_score(e));
      out.probabilities.row<float>(t)[first + e] = probability;
      merits[e] = (rule.is_sigmoid ? sigmoid(logits[e]) : probability) +
                  (bias.present() ? bias.row<float>(0)[first + e] : 0);
    });
    if (rule.limits_groups()) {
      rule_out_groups(merits, lanes);
    }
    Descent best;
    for (std::int32_t slot = 0; slot < rule.scope_slots(); ++slot) {
      best.step(lanes, merits, size);
      if (lanes.leader()) {
        const Index assignment = t * rule.top_k + scope + slot;
        out.experts[assignment] = first + best.index;
        out.weights[assignment] = log_score(best.index) - (rule.is_sigmoid ? 0 : softmax.log_total());
      }
    }
  }

  SHOAL_HOST_DEVICE void rule_out_groups(float* merits, Workers lanes) const {
    const Index size = rule.experts / rule.groups;
    float* of_groups = merits + rule.experts;
    lanes.meet();
    for (Index group = 0; group < rule.groups; ++group) {
      Descent best;
      float total = 0;
      for (std::int32_t taken = 0; taken < larger(1, rule.top_k / rule.kept_groups); ++taken) {
        best.step(lanes, merits + group * size, static_cast<std::int32_t>(size));
        total += best.value;
      }
      if (lanes.leader()) {
        of_groups[group] = total;
      }
    }
    lanes.meet();
    Descent last_kept;
    for (std::int32_t taken = 0; taken < rule.kept_groups; ++taken) {
      last_kept.step(lanes, of_groups, rule.groups);
    }
    lanes.each(rule.experts, [&](Index e) {
      merits[e] = last_kept.is_before(of_groups, quotient(e, size)) ? -INFINITY : merits[e];
    });
  }

  SHOAL_HOST_DEVICE void weigh(float* weights, Workers lanes) const {
    const Softmax softmax = rule.renormalizes
                                ? Softmax::of(lanes, rule.top_k, [&](Index slot) { return weights[slot]; })
                                : Softmax{0, 1};
    lanes.each(rule.top_k, [&](Index slot) { weights[slot] = rule.weight_scale * softmax(weights[slot]); });
  }
};

struct GateBackward {
  GateRule rule;
  Jagged jagged;
  Choices choices;
  GateGradients given;
  Tensor d_logits;

  SHOAL_HOST_DEVICE float weight_slope(Index assignment) const {
    const Index row = given.of_weights.find(assignment);
    float total = 0;
    for (Index c = 0; row != kNone && c < given.of_weights.rows.cols; ++c) {
      total += given.of_weights.rows.row<float>(row)[c];
    }
    return total;
  }

  SHOAL_HOST_DEVICE void operator()(Index t, Workers lanes) const {
    if (jagged.is_padding(t)) {
      lanes.each(rule.experts, [&](Index e) { d_logits.set(t, e, 0); });
      return;
    }
    const Index first = t * rule.top_k;
    const auto weighted_slope = [&](Index slot) {
      return choices.weights[first + slot] * weight_slope(first + slot);
    };
    const float mean_slope =
        rule.renormalizes ? lanes.sum(rule.top_k, weighted_slope) / rule.weight_scale : 0;
    for (std::int32_t scope = 0; scope < rule.scopes(); ++scope) {
      pass_within(t, scope, mean_slope, lanes);
    }
  }

  SHOAL_HOST_DEVICE void pass_within(Index t, Index scope, float mean_slope, Workers lanes) const {
    const Index first = scope * rule.scope_size();
    const Index first_assignment = t * rule.top_k + scope;
    const float* probabilities = choices.probabilities.row<float>(t) + first;
    const auto by_log_score = [&](Index slot) {
      return choices.weights[first_assignment + slot] * (weight_slope(first_assignment + slot) - mean_slope);
    };
    // A softmax's scores share their normaliser.
    const float shared = rule.is_sigmoid ? 0 : lanes.sum(rule.scope_slots(), by_log_score);
    const float mean_aux =
        lanes.sum(rule.scope_size(), [&](Index e) { return probabilities[e] * given.aux_slopes(first + e); });
    const float aux_factor = given.aux_weight * given.counts->share();
    const float log_total = choices.log_totals[t];
    const float z_factor = 2 * given.z_weight * log_total * given.counts->inverse_of_step();
    lanes.each(rule.scope_size(), [&](Index e) {
      float slope = probabilities[e] * (aux_factor * (given.aux_slopes(first + e) - mean_aux) - shared);
      for (Index slot = 0; slot < rule.scope_slots(); ++slot) {
        slope += choices.experts[first_assignment + slot] == first + e ? by_log_score(slot) : 0;
      }
      const float logit = choices.logits.row<float>(t)[first + e];
      d_logits.set(
          t, first + e,
          slope * (rule.is_sigmoid ? sigmoid(-logit) : 1) + z_factor * exponential(logit - log_total));
    });
  }
};

}  // namespace

void choose_experts(Device& device, const GateRule& rule, const Jagged& jagged, const Tensor& terms,
                    const Tensor& bias, const Tensor& merits, const Choices& choices) {
  for_rows<Workers>(device, jagged.tokens, Choose{rule, jagged, terms, bias, merits, choices});
}

void gate_backward(Device& device, const GateRule& rule, const Jagged& jagged, const Choices& choices,
                   const GateGradients& gradients, const Tensor& d_logits) {
  for_rows<Workers>(device, jagged.tokens, GateBackward{rule, jagged, choices, gradients, d_logits});
}

}  // namespace shoal
