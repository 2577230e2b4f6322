// With apps/examples/own_layer, this uses what docs/extending.md makes public. If it stops compiling or
// passing, so do users' plugins: mend Shoal, and leave this file as it is.
#include "shoal/engine/extension.h"

namespace {

using shoal::GradTensor;
using shoal::Index;
using shoal::Jagged;
using shoal::Lanes;
using shoal::Pass;
using shoal::Tensor;

// out[t] = factor * the sum of `in` over the tokens of t's sequence up to it, or from it on.
struct SumAlongSequence {
  Jagged jagged;
  Tensor in;
  GradTensor out;
  float factor;
  bool looks_back;

  SHOAL_HOST_DEVICE void operator()(Index element) const {
    const Index token = element / in.cols;
    const Index column = element % in.cols;
    float sum = 0;
    if (!jagged.is_padding(token)) {
      const Index sample = jagged.sample_of(token);
      const Index begin = looks_back ? token - jagged.position(token) : token;
      const Index end = looks_back ? token + 1 : jagged.offsets[sample] + jagged.length(sample);
      for (Index other = begin; other < end; ++other) {
        sum += in(other, column);
      }
    }
    out.put(token, column, factor * sum);
  }
};

class RunningSum final : public shoal::Layer {
 public:
  RunningSum(shoal::Setup& setup, shoal::Options& keys) {
    setup.works_on_sequences();
    setup.require(setup.input_count() == 1, "expected one input, got {}", setup.input_count());
    setup.output(setup.input_width(0));
    for (const double factor : keys.numbers("factors", std::vector<double>{0.5}, {0, 1})) {
      factor_ *= static_cast<float>(factor);
    }
    factor_ *= keys.choice("sign", {"plus", "minus"}, "plus") == "plus" ? 1.0F : -1.0F;
  }

  void forward(const Pass& pass) override { sum(pass, pass.input(0), GradTensor{pass.output()}, true); }
  void backward(const Pass& pass) override { sum(pass, pass.output_grad(), pass.grad(0), false); }

 private:
  void sum(const Pass& pass, const Tensor& in, const GradTensor& out, bool looks_back) const {
    shoal::for_each(pass.device(), in.rows * in.cols,
                    SumAlongSequence{pass.jagged(), in, out, factor_, looks_back});
  }

  float factor_ = 1;
};

struct SoftmaxForward {
  Tensor x, bias, y;

  SHOAL_HOST_DEVICE void operator()(Index row, Lanes lanes) const {
    const auto logit = [&](Index column) {
      return x(row, column) + bias(0, column);
    };
    const float highest = lanes.highest(x.cols, logit);
    const auto term = [&](Index column) {
      return shoal::exponential(logit(column) - highest);
    };
    const float total = lanes.sum(x.cols, term);
    lanes.each(x.cols, [&](Index column) { y.set(row, column, term(column) / total); });
  }
};

struct MeanSlope {
  Tensor y, dy, means;

  SHOAL_HOST_DEVICE void operator()(Index row, Lanes lanes) const {
    const float mean = lanes.sum(y.cols, [&](Index column) { return y(row, column) * dy(row, column); });
    if (lanes.leader()) {
      means.set(row, 0, mean);
    }
  }
};

struct SoftmaxBackward {
  Tensor y, dy, means, d_logits;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index row, Index column) const {
    const float slope = y(row, column) * (dy(row, column) - means(row, 0));
    d_logits.set(row, column, slope);
    dx.put(row, column, slope);
  }
};

// softmax(x + b) of each row.
class Softmax final : public shoal::Layer {
 public:
  Softmax(shoal::Setup& setup, shoal::Options& keys) : width_(setup.input_width(0)) {
    setup.output(width_);
    setup.keep_output();
    shoal::Initializer start = shoal::Initializer::normal(0.1);
    if (keys.flag("starts_at_one", false)) {
      start = {shoal::Initializer::Kind::ones};
    } else if (keys.has("bound")) {
      start = shoal::Initializer::uniform(static_cast<double>(keys.integer("bound", {}, {1, 9})));
    }
    bias_ = &setup.parameter(keys.text("bias_name", "bias"), {width_}, start);
    both_ = setup.scratch(width_ + 1, shoal::Lifetime::backward);
  }

  void forward(const Pass& pass) override {
    shoal::for_rows(pass.device(), pass.output().rows,
                    SoftmaxForward{pass.input(0), pass.weight(*bias_), pass.output()});
  }

  void backward(const Pass& pass) override {
    const Tensor y = pass.output();
    const Tensor d_logits = pass.scratch(both_).columns(0, width_);
    const Tensor means = pass.scratch(both_).columns(width_, 1);
    shoal::for_rows(pass.device(), y.rows, MeanSlope{y, pass.output_grad(), means});
    shoal::for_each(pass.device(), y.rows, y.cols,
                    SoftmaxBackward{y, pass.output_grad(), means, d_logits, pass.grad(0)});
    shoal::add_column_sums(pass.device(), d_logits, pass.grad(*bias_).tensor.row<float>(0));
  }

 private:
  Index width_;
  const shoal::Parameter* bias_ = nullptr;
  shoal::Scratch both_;
};

shoal::LayerType running_sum_type() {
  return {.name = "test.running_sum",
          .summary = "The sum of a token and those before it.",
          .inputs = "x",
          .keys = {{"factors", "multiply the sum"}, {"sign", "of the sum"}},
          .examples = {{{5}}},
          .make = shoal::make_layer<RunningSum>};
}

shoal::LayerType softmax_type() {
  return {
      .name = "test.softmax",
      .summary = "softmax(x + b).",
      .inputs = "x",
      .keys = {{"bound", "of b's first values"}, {"starts_at_one", "whether b does"}, {"bias_name", "of b"}},
      .examples = {{{6}}, {{40}, "bound = 1"}},
      .make = shoal::make_layer<Softmax>};
}

}  // namespace

SHOAL_PLUGIN(running_sum_type(), softmax_type())
