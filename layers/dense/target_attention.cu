#include "shoal/framework/bag_entries.h"
#include "shoal/layers/dense/mlp.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/dense/softmax.h"
#include "shoal/layers/dense/target_attention.h"

namespace shoal {
namespace {

enum PairPart : std::uint8_t { kEntry, kTarget, kDifference, kProduct, kPairParts };

SHOAL_HOST_DEVICE Tensor part_of(const Tensor& pairs, PairPart part) {
  const Index width = pairs.cols / kPairParts;
  return pairs.columns(part * width, width);
}

// The gradient of one side of a pair, whose other side is `other`.
SHOAL_HOST_DEVICE Pack side_gradient(const Tensor& d_pairs, PairPart side, Index e, Index c,
                                     const Pack& other) {
  const float sign = side == kEntry ? 1 : -1;
  return load(part_of(d_pairs, side), e, c) + sign * load(part_of(d_pairs, kDifference), e, c) +
         other * load(part_of(d_pairs, kProduct), e, c);
}

struct PairsForward {
  BagEntries entries;
  Tensor history, targets, pairs;

  SHOAL_HOST_DEVICE void operator()(Index e, PackLanes lanes) const {
    const bool is_live = !entries.is_padding(e);
    const Index token = is_live ? entries.token_of(e) : 0;
    lanes.each(history.cols, [&](Index c) {
      const Pack entry = load(history, e, c);
      const Pack target = is_live ? load(targets, token, c) : Pack();
      store(part_of(pairs, kEntry), e, c, entry);
      store(part_of(pairs, kTarget), e, c, target);
      store(part_of(pairs, kDifference), e, c, entry - target);
      store(part_of(pairs, kProduct), e, c, entry * target);
    });
  }
};

struct EntriesBackward {
  Tensor pairs, d_pairs;
  GradTensor d_history;

  SHOAL_HOST_DEVICE void operator()(Index e, Index c) const {
    store(d_history, e, c, side_gradient(d_pairs, kEntry, e, c, load(part_of(pairs, kTarget), e, c)));
  }
};

struct TargetsBackward {
  BagEntries entries;
  Tensor pairs, d_pairs;
  GradTensor d_targets;

  SHOAL_HOST_DEVICE void operator()(Index token, Index c) const {
    Pack sum;
    for (Index e = entries.begin(token), end = entries.end(token); e < end; ++e) {
      sum = sum + side_gradient(d_pairs, kTarget, e, c, load(part_of(pairs, kEntry), e, c));
    }
    store(d_targets, token, c, sum);
  }
};

class Pairs final : public Layer {
 public:
  explicit Pairs(Setup& setup) : field_(setup.input_info(0).space.bag_field) {
    setup.works_on_any_rows();
    setup.require(field_ >= 0,
                  R"(input '{}' must have a vector for each entry of a list; embed it with pooling = "none")",
                  setup.input_name(0));
    const Index width = setup.input_width(0);
    setup.require(setup.input_width(1, RowSpace{}) == width, "'{}' has width {}, but '{}' has width {}",
                  setup.input_name(0), width, setup.input_name(1), setup.input_width(1, RowSpace{}));
    setup.output(kPairParts * width);
    setup.keep_output();
  }

  void forward(const Pass& pass) override {
    const Tensor pairs = pass.output();
    for_packed_rows(pass.device(), pairs.rows,
                    PairsForward{{pass.batch(), field_}, pass.input(0), pass.input(1), pairs});
  }

  void backward(const Pass& pass) override {
    const Tensor pairs = pass.output();
    const Index width = pairs.cols / kPairParts;
    for_packs(pass.device(), pairs.rows, width, EntriesBackward{pairs, pass.output_grad(), pass.grad(0)});
    for_packs(pass.device(), pass.tokens(), width,
              TargetsBackward{{pass.batch(), field_}, pairs, pass.output_grad(), pass.grad(1)});
  }

 private:
  int field_;
};

struct SoftmaxOfBag {
  BagEntries entries;
  Tensor scores, shares;

  SHOAL_HOST_DEVICE void operator()(Index token) const {
    const Index begin = entries.begin(token);
    const Index end = entries.end(token);
    const Softmax softmax = Softmax::of(end - begin, [&](Index i) { return scores(begin + i, 0); });
    for (Index e = begin; e < end; ++e) {
      shares.set(e, 0, softmax(scores(e, 0)));
    }
  }
};

struct PoolForward {
  BagEntries entries;
  Tensor history, shares, y;

  SHOAL_HOST_DEVICE void operator()(Index token, Index c) const {
    Pack sum;
    for (Index e = entries.begin(token), end = entries.end(token); e < end; ++e) {
      sum = sum + shares(e, 0) * entries.weight(e) * load(history, e, c);
    }
    store(y, token, c, sum);
  }
};

struct PoolBackward {
  BagEntries entries;
  bool softmax;
  Tensor history, shares, y, dy;
  GradTensor d_scores, d_history;

  SHOAL_HOST_DEVICE void operator()(Index e, PackLanes lanes) const {
    float slope = 0;
    if (entries.is_padding(e)) {
      lanes.each(history.cols, [&](Index c) { store(d_history, e, c, Pack()); });
    } else {
      const Index token = entries.token_of(e);
      const float share = shares(e, 0);
      lanes.each(history.cols,
                 [&](Index c) { store(d_history, e, c, share * entries.weight(e) * load(dy, token, c)); });
      slope = entries.weight(e) * dot_rows(dy, token, history, e, lanes);
      slope = softmax ? share * (slope - dot_rows(dy, token, y, token, lanes)) : slope;
    }
    if (lanes.leader()) {
      d_scores.put(e, 0, slope);
    }
  }
};

// Of the history and its scores.
class WeightedPool final : public Layer {
 public:
  WeightedPool(Setup& setup, bool softmax) : field_(setup.input_info(0).space.bag_field), softmax_(softmax) {
    setup.works_on_any_rows();
    setup.output(setup.input_width(0), {}, RowSpace{});
    setup.keep_input(0);
    setup.keep_input(1);
    setup.keep_output();
    if (softmax) {
      softmaxes_ = setup.scratch(1, Lifetime::saved, DType::f32);
    }
  }

  void forward(const Pass& pass) override {
    const BagEntries entries(pass.batch(), field_);
    const Tensor y = pass.output();
    if (softmax_) {
      for_each(pass.device(), y.rows, SoftmaxOfBag{entries, pass.input(1), shares(pass)});
    }
    for_packs(pass.device(), y.rows, y.cols, PoolForward{entries, pass.input(0), shares(pass), y});
  }

  void backward(const Pass& pass) override {
    const Tensor history = pass.input(0);
    for_packed_rows(pass.device(), history.rows,
                    PoolBackward{{pass.batch(), field_},
                                 softmax_,
                                 history,
                                 shares(pass),
                                 pass.output(),
                                 pass.output_grad(),
                                 pass.grad(1),
                                 pass.grad(0)});
  }

 private:
  Tensor shares(const Pass& pass) const { return softmax_ ? pass.scratch(softmaxes_) : pass.input(1); }

  int field_;
  bool softmax_;
  Scratch softmaxes_;
};

}  // namespace

Value make_target_attention(LayerSpec& spec) {
  spec.expect_inputs(2);
  MlpConfig scorer(spec.options, {{64, 32}});
  scorer.dims.push_back(1);
  scorer.activate_last = false;
  const Value scores = add_mlp(spec, spec.add_part<Pairs>("pairs", spec.inputs), scorer);
  spec.inputs.back() = scores;
  return spec.add<WeightedPool>(spec.options.flag("softmax", false));
}

}  // namespace shoal
