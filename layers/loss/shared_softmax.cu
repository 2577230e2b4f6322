#include "shoal/framework/atomic.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/launch_packs.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/embedding/embeddings.h"
#include "shoal/layers/loss/retrieval_head.h"
#include "shoal/layers/loss/shared_negatives.h"
#include "shoal/layers/loss/shared_softmax.h"

namespace shoal {
namespace {

using Found = SharedNegatives::Found;

struct GatherNegatives {
  Tensor units;
  const std::int32_t* rows;
  Tensor negatives;

  SHOAL_HOST_DEVICE void operator()(Index j, Index c) const {
    store(negatives, j, c, rows[j] != kNone ? load(units, rows[j], c) : Pack());
  }
};

// The results for each token of a micro-batch.
struct TokenResults {
  float* losses;
  float* target_slopes;  // The gradient of query . target.
  float* scales;         // Times a negative's weight, that of query . negative.
};

// The weights are the softmax's numerators. Its denominator goes into `scaled_queries` and the scales, which
// spares a pass over them.
struct Weigh {
  Index first;  // The token of row 0 of `dots`, `weights` and `scaled_queries`.
  Jagged jagged;
  Tensor queries, units, dots;
  Found targets, negatives;
  float inverse_temperature;
  const StepFacts* facts;
  TableEvents* left_out;  // Null if the table has every row.
  Tensor weights, scaled_queries;
  TokenResults results;

  SHOAL_HOST_DEVICE void count_left_out(Index t, Lanes lanes) const {
    const float lacking =
        lanes.sum(dots.cols, [&](Index j) { return negatives.rows[j] == kNone ? 1.0F : 0.0F; });
    if (lanes.leader() && !jagged.is_padding(t)) {
      targets.rows[t] == kNone
          ? atomic_add(&left_out->left_out_targets, std::int64_t{1})
          : atomic_add(&left_out->left_out_negatives, static_cast<std::int64_t>(lacking));
    }
  }

  SHOAL_HOST_DEVICE void finish(Index r, float loss, float target_slope, float scale, Lanes lanes) const {
    lanes.each(queries.cols, [&](Index c) { scaled_queries.set(r, c, scale * queries(first + r, c)); });
    if (lanes.leader()) {
      results.losses[first + r] = loss;
      results.target_slopes[first + r] = target_slope;
      results.scales[first + r] = scale;
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const Index t = first + r;
    if (left_out != nullptr) {
      count_left_out(t, lanes);
    }
    const std::int32_t target = targets.rows[t];
    if (target == kNone) {
      lanes.each(dots.cols, [&](Index j) { weights.set(r, j, 0); });
      finish(r, 0, 0, 0, lanes);
      return;
    }
    const float own_dot = lanes.sum(queries.cols, [&](Index c) { return queries(t, c) * units(target, c); });
    const float own = own_dot * inverse_temperature - targets.log_counts[t];
    const float* row = dots.row<float>(r);
    const auto logit = [&](Index j) {
      const float value = row[j] * inverse_temperature - negatives.log_counts[j];
      const float unless_target = negatives.rows[j] == target ? -INFINITY : value;
      return negatives.rows[j] == kNone ? -INFINITY : unless_target;
    };
    const float highest = larger(own, lanes.highest(dots.cols, logit));
    const float of_negatives = lanes.sum(dots.cols, [&](Index j) {
      const float weight = exponential(logit(j) - highest);
      weights.set(r, j, weight);
      return weight;
    });
    const float total = of_negatives + exponential(own - highest);
    const float scale = facts->inverse_tokens * inverse_temperature / total;
    finish(r, facts->inverse_tokens * (highest - own + logf(total)), -scale * of_negatives, scale, lanes);
  }
};

struct FindQueryGradients {
  Index first;
  Tensor weighted_negatives, units;
  const std::int32_t* target_rows;
  TokenResults results;
  GradTensor d_queries;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Index t = first + r;
    Pack gradient;
    if (target_rows[t] != kNone) {
      gradient = results.scales[t] * load(weighted_negatives, r, c) +
                 results.target_slopes[t] * load(units, target_rows[t], c);
    }
    store(d_queries, t, c, gradient);
  }
};

// It scores a block of tokens at a time, so memory does not grow with tokens x negatives.
class SharedSoftmax final : public Layer {
 public:
  SharedSoftmax(Setup& setup, Lookup& lookup, Options& options, Index uniform, Index in_batch)
      : device_(setup.graph().device()),
        lookup_(lookup),
        inverse_temperature_(static_cast<float>(1 / options.number("temperature", 0.05, {1e-4, 1e4}))),
        target_source_(add_retrieval_head(setup, lookup)),
        target_field_(setup.id_field(1)),
        negatives_(lookup, setup.draw_site("negatives").key, uniform, in_batch, options.flag("log_q", true)) {
    setup.draws_targets(in_batch);
    setup.costs({static_cast<double>(negatives_.count() * setup.input_width(0))});
    setup.takes({[this, input = setup.input_info(0)](const NodeLoad& load) {
      return held_bytes(load, input);
    }});
    setup.has_no_side_work();
  }

  void forward(const Pass& /*pass*/) override {}

  void backward(const Pass& pass) override {
    device_.join(Stream::tables);
    const Lookup::Answer& answer = lookup_.answer();
    const Tensor queries = pass.input(0);
    const Found negatives = negatives_.find_negatives(pass.batch());
    const Found targets =
        negatives_.find_targets(pass.batch().fields[target_field_],
                                answer.row_of[target_source_] + pass.slice().tokens.begin, queries.rows);
    device_.branch(Stream::grouping, [&] {
      targets_by_row_.group(targets.rows, queries.rows, answer.rows.rows);
      negatives_by_row_.group(negatives.rows, negatives_.count(), answer.rows.rows);
    });
    make_unit_rows(device_, answer.rows, answer.live,
                   units_.resize(answer.rows.rows, queries.cols, queries.type));
    const Tensor rows = negative_units_.resize(negatives_.count(), queries.cols, units_.view().type);
    for_packs(device_, rows.rows, rows.cols, GatherNegatives{units_.view(), negatives.rows, rows});
    d_negatives_.resize(rows.rows, rows.cols);
    d_negatives_.clear();
    results_.resize(3, queries.rows);

    const Index block_rows = most_block_rows(device_.is_cuda());
    for (Index first = 0; first < queries.rows; first += block_rows) {
      score_block(pass, {first, smaller(first + block_rows, queries.rows)}, targets, negatives);
    }
    add_sum(device_, results_.view().slice(0, 1), pass.loss());

    const Tensor d_units = d_units_.resize(answer.rows.rows, queries.cols);
    device_.join(Stream::grouping);
    targets_by_row_.sum({queries, results().target_slopes}, {d_units});
    negatives_by_row_.sum({d_negatives_.view()}, {d_units, true});
    add_row_gradients(device_, answer, d_units);
  }

 private:
  // In a block: enough tokens to fill a GPU, and few enough to stay near a CPU.
  static constexpr Index kGpuScores = Index{1} << 25;
  static constexpr Index kCpuScores = Index{1} << 20;

  Index most_block_rows(bool on_gpu) const {
    return larger<Index>((on_gpu ? kGpuScores : kCpuScores) / negatives_.count(), 1);
  }

  // Most buffers come in pairs, one in fp32 and one in the queries' type.
  Index held_bytes(const NodeLoad& load, const ValueInfo& queries) const {
    constexpr Index kWord = sizeof(float);
    constexpr Index kWordsOfARow = 8;
    const Index block = smaller(load.rows, most_block_rows(load.on_gpu));
    const Index paired = (load.distinct + negatives_.count() + block) * padded(queries.width) +
                         block * padded(negatives_.count());
    return paired * (kWord + size_of(queries.type)) +
           (load.rows + negatives_.count()) * kWordsOfARow * kWord +
           2 * load.distinct * Index{sizeof(Segments::Range)};
  }

  TokenResults results() const {
    const Tensor& rows = results_.view();
    return {rows.row<float>(0), rows.row<float>(1), rows.row<float>(2)};
  }

  void score_block(const Pass& pass, Extent tokens, const Found& targets, const Found& negatives) {
    const Tensor queries = pass.input(0);
    const Tensor rows = negative_units_.view();
    const Tensor dots = dots_.resize(tokens.size(), rows.rows);
    const Tensor weights = weights_.resize(tokens.size(), rows.rows, rows.type);
    const Tensor scaled_queries = scaled_queries_.resize(tokens.size(), rows.cols, rows.type);
    const Tensor weighted = weighted_negatives_.resize(tokens.size(), rows.cols);
    gemm(device_, queries.slice(tokens.begin, tokens.size()), transposed(rows), {dots});
    TableEvents* left_out =
        lookup_.answer().presence != nullptr ? &lookup_.table().counters()->events : nullptr;
    for_rows(device_, tokens.size(),
             Weigh{tokens.begin, pass.jagged(), queries, units_.view(), dots, targets, negatives,
                   inverse_temperature_, pass.batch().facts, left_out, weights, scaled_queries, results()});
    gemm(device_, weights, rows, {weighted});
    gemm(device_, transposed(weights), scaled_queries, {d_negatives_.view(), true});
    for_packs(
        device_, tokens.size(), rows.cols,
        FindQueryGradients{tokens.begin, weighted, units_.view(), targets.rows, results(), pass.grad(0)});
  }

  Device& device_;
  Lookup& lookup_;
  float inverse_temperature_;
  int target_source_;
  int target_field_;
  SharedNegatives negatives_;
  Segments targets_by_row_{device_};
  Segments negatives_by_row_{device_};
  // For each distinct row, each negative, and each token.
  TensorBuffer units_{device_}, d_units_{device_};
  TensorBuffer negative_units_{device_}, d_negatives_{device_};
  TensorBuffer results_{device_};
  // For each token of a block.
  TensorBuffer dots_{device_}, weights_{device_}, scaled_queries_{device_}, weighted_negatives_{device_};
};

}  // namespace

Value make_shared_softmax(LayerSpec& spec) {
  constexpr Index kMostNegatives = Index{1} << 20;
  Lookup& lookup = spec.graph.service<Embeddings>().chosen_by(spec.options);
  const Index uniform = spec.options.integer("negatives", 1024, {0, kMostNegatives});
  const Index in_batch = spec.options.integer("in_batch_negatives", 0, {0, kMostNegatives});
  require(uniform + in_batch > 0, "{}: negatives and in_batch_negatives are both 0, so nothing competes",
          spec.options.where());
  return spec.add<SharedSoftmax>(lookup, spec.options, uniform, in_batch);
}

}  // namespace shoal
