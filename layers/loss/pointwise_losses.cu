#include "shoal/framework/launch.h"
#include "shoal/layers/loss/pointwise_losses.h"
#include "shoal/layers/loss/row_loss.h"

namespace shoal {
namespace {

struct LossAndSlope {
  float loss;
  float slope;
};

// Both are written in the odds of the less likely class, which cannot overflow.
SHOAL_HOST_DEVICE LossAndSlope cross_entropy(float logit, float label) {
  const float odds = expf(-fabsf(logit));
  const float likelier = logit >= 0 ? 1.0F : 0.0F;
  const float miss = likelier - label;
  return {miss * logit + log1pf(odds), miss + (1 - 2 * likelier) * odds / (1 + odds)};
}

SHOAL_HOST_DEVICE LossAndSlope squared_error(float output, float target) {
  return {(output - target) * (output - target), 2 * (output - target)};
}

struct ScoreRows {
  bool is_binary;
  RowLoss::Scales scales;
  Tensor outputs;
  const float* targets;
  GradTensor d_outputs;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    const LossAndSlope row =
        is_binary ? cross_entropy(outputs(t, 0), targets[t]) : squared_error(outputs(t, 0), targets[t]);
    scales.losses[t] = scales(t) * row.loss;
    d_outputs.put(t, 0, scales(t) * row.slope);
  }
};

class PointwiseLoss final : public Layer {
 public:
  PointwiseLoss(Setup& setup, RowHead::Kind kind, Options& options)
      : is_binary_(kind == RowHead::Kind::binary), loss_(setup, 2, options) {
    const BatchSchema& schema = setup.graph().schema();
    const RowSpace space{.view = schema.has_candidates() ? View::candidates : View::events};
    setup.require(setup.input_width(0, space) == 1,
                  "input '{}' has width {}, but {} have width 1; pass it through a linear layer with dim = 1",
                  setup.input_name(0), setup.input_width(0, space), is_binary_ ? "logits" : "predictions");
    target_field_ = setup.number_field(1, is_binary_ ? Field::Role::label : Field::Role::feature);
    if (is_binary_ && setup.input_info(0).never_negative) {
      setup.warn(fmt::format(
          "'{}' is never negative, so no prediction can be below 0.5; a logit takes no activation",
          setup.input_name(0)));
    }
    if (setup.input_info(1).converted && !schema.fields[target_field_].is_outcome) {
      setup.warn(
          fmt::format("a layer reads the target '{}', which gives the answer away", setup.input_name(1)));
    }
    setup.keep_input(0);
    Graph& graph = setup.graph();
    graph.pin(setup.input(0));
    loss_.add_head(
        setup, kind, [&graph, outputs = setup.input(0)] { return graph.pinned(outputs); }, target_field_);
  }

  void forward(const Pass& /*pass*/) override {}

  void backward(const Pass& pass) override {
    for_each(pass.device(), pass.tokens(),
             ScoreRows{is_binary_, loss_.begin_backward(pass), pass.input(0),
                       pass.batch().numbers[target_field_], pass.grad(0)});
    loss_.add_to_total(pass);
  }

 private:
  bool is_binary_;
  RowLoss loss_;
  int target_field_ = 0;
};

}  // namespace

Value make_binary_cross_entropy(LayerSpec& spec) {
  return spec.add<PointwiseLoss>(RowHead::Kind::binary, spec.options);
}

Value make_squared_error(LayerSpec& spec) {
  return spec.add<PointwiseLoss>(RowHead::Kind::regression, spec.options);
}

}  // namespace shoal
