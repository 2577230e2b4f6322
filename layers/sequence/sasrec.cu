#include "shoal/layers/dense/elementwise.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/sasrec.h"

namespace shoal {
namespace {

constexpr float kEpsilon = 1e-8F;

struct Deltas {
  Heads y, dy;
  Tensor deltas;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    for (Index head = 0; head < deltas.cols; ++head) {
      const float delta = dot_rows(y[head], t, dy[head], t, lanes);
      if (lanes.leader()) {
        deltas.set(t, head, delta);
      }
    }
  }
};

// Its inputs q, k and v feed nothing else, so their gradients are overwritten.
class SoftmaxAttention final : public Layer {
 public:
  SoftmaxAttention(Setup& setup, Index heads, float dropout_rate)
      : heads_(heads),
        scale_(std::sqrt(static_cast<float>(heads) / static_cast<float>(setup.input_width(0)))),
        dropout_rate_(dropout_rate),
        site_(setup.draw_site("dropout")),
        log_sums_(setup.scratch(heads, Lifetime::saved, DType::f32)),
        deltas_(setup.scratch(heads, Lifetime::backward, DType::f32)) {
    setup.works_on_sequences();
    setup.costs({.per_pair = static_cast<double>(setup.input_width(0) + setup.input_width(2))});
    setup.output(setup.input_width(2));
    setup.keep_output();
    for (int input = 0; input < 3; ++input) {
      setup.keep_input(input);
    }
  }

  void forward(const Pass& pass) override {
    attend(pass.device(), pass.tuned(), inputs(pass), softmax(pass, {}), split(pass.output()));
  }

  void backward(const Pass& pass) override {
    const Tensor deltas = pass.scratch(deltas_);
    const Heads dy = split(pass.output_grad());
    for_packed_rows(pass.device(), pass.tokens(), Deltas{split(pass.output()), dy, deltas});
    attend_backward(pass.device(), pass.tuned(), inputs(pass), softmax(pass, deltas),
                    {dy, split(pass.grad(0).tensor), split(pass.grad(1).tensor), split(pass.grad(2).tensor)});
  }

 private:
  Heads split(const Tensor& tensor) const { return Heads::packed(tensor, heads_); }

  AttentionInputs inputs(const Pass& pass) const {
    return {pass.jagged(), heads_, split(pass.input(0)), split(pass.input(1)), split(pass.input(2))};
  }

  CausalSoftmax softmax(const Pass& pass, const Tensor& deltas) const {
    return {pass.jagged(), scale_, pass.dropout(site_, dropout_rate_), pass.scratch(log_sums_), deltas};
  }

  Index heads_;
  float scale_;
  float dropout_rate_;
  DrawSite site_;
  Scratch log_sums_, deltas_;
};

}  // namespace

Value make_sasrec(LayerSpec& spec) {
  const Index width = spec.sole_input_width();
  const Index blocks = spec.options.integer("blocks", 1, {1, 256});
  const Index heads = spec.options.integer("heads", 1, {1, 256});
  require(width % heads == 0 && width / heads <= kMostHeadWidth,
          "{}: {} heads must divide the input's width, {}, into parts of at most {}",
          spec.options.where("heads"), heads, width, kMostHeadWidth);
  const Index hidden = spec.options.integer("feed_forward_dim", width, {1, kMostWidth});
  const float dropout = spec.rate("dropout");

  // q, k and v start as the three thirds of one matrix would.
  const Linear::Config projection{width, Initializer::xavier_normal(width, 3 * width), Initializer{}};
  const Linear::Config out{width, Initializer::xavier_normal(width, width), Initializer{}};
  const Linear::Config widen{hidden, Initializer::xavier_normal(width, hidden),
                             Initializer::bias_after(width)};
  const Linear::Config narrow{width, Initializer::xavier_normal(hidden, width),
                              Initializer::bias_after(hidden)};
  Value x = spec.inputs.front();
  for (Index block = 0; block < blocks; ++block) {
    const auto part = [block](std::string_view name) {
      return fmt::format("{}.{}", block, name);
    };
    const Value normalized = spec.add_part<LayerNorm>(part("norm"), {x}, kEpsilon);
    const Value q = spec.add_part<Linear>(part("q"), {normalized}, projection);
    const Value k = spec.add_part<Linear>(part("k"), {x}, projection);
    const Value v = spec.add_part<Linear>(part("v"), {x}, projection);
    const Value attended = spec.add_part<SoftmaxAttention>(part("attention"), {q, k, v}, heads, dropout);
    const Value sum = spec.add_part<Linear>(part("out"), {attended, normalized}, out);
    const Value z = spec.add_part<LayerNorm>(part("ff_norm"), {sum}, kEpsilon);
    const Value wide = spec.add_part<Linear>(part("ff1"), {z}, widen);
    const Value active = spec.add_part<Activation>(part("relu"), {wide}, Activation::Function::relu, dropout);
    const Value update = spec.add_part<Linear>(part("ff2"), {active}, narrow);
    x = spec.add_part<Activation>(part("sum"), {update, z}, Activation::Function::identity, dropout);
  }
  return x;
}

}  // namespace shoal
