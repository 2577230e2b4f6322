#include <cmath>

#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/loss/binary_cross_entropy.h"
#include "shoal/layers/loss/row_heads.h"

namespace shoal {
namespace {

struct LossAndSlope {
  Jagged jagged;
  const StepFacts* facts;
  Tensor logits;
  const float* labels;
  Tensor losses;
  GradTensor d_logits;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    if (jagged.is_padding(t)) {
      losses.set(t, 0, 0);
      d_logits.put(t, 0, 0);
      return;
    }
    // Both are written in the odds of the less likely class, which cannot overflow.
    const float logit = logits(t, 0);
    const float odds = expf(-fabsf(logit));
    const float likelier = logit >= 0 ? 1.0F : 0.0F;
    const float miss = likelier - labels[t];
    losses.set(t, 0, facts->inverse_tokens * (miss * logit + log1pf(odds)));
    d_logits.put(t, 0, facts->inverse_tokens * (miss + (1 - 2 * likelier) * odds / (1 + odds)));
  }
};

class BinaryCrossEntropy final : public Layer {
 public:
  explicit BinaryCrossEntropy(Setup& setup) {
    setup.expect_inputs(2);
    setup.require(
        setup.input_width(0) == 1,
        "input '{}' has width {}, but logits have width 1; pass it through a linear layer with dim = 1",
        setup.input_name(0), setup.input_width(0));
    label_field_ = setup.label_field(1);
    losses_ = setup.scratch(1, Lifetime::backward, DType::f32);
    setup.keep_input(0);
    setup.graph().pin(setup.input(0));
    Graph& graph = setup.graph();
    graph.service<RowHeads>().push_back({graph.data().nodes.back().name, RowHead::Kind::binary,
      [&graph, logits = setup.input(0)] { return graph.value(logits); }, label_field_});
  }

  void forward(const Pass& /*pass*/) override {}

  void backward(const Pass& pass) override {
    const Batch& batch = pass.batch();
    const Tensor losses = pass.scratch(losses_);
    for_each(pass.device(), pass.tokens(),
             LossAndSlope{batch.jagged, batch.facts, pass.input(0), batch.numbers[label_field_], losses,
                          pass.grad(0)});
    // Not beside the rest, where two losses could add to the total at once.
    add_sum(pass.device(), losses, pass.loss());
  }

 private:
  int label_field_ = 0;
  Scratch losses_;
};

}  // namespace

Value make_binary_cross_entropy(LayerSpec& spec) {
  return spec.add<BinaryCrossEntropy>();
}

}  // namespace shoal
