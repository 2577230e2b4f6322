#include "shoal/layers/dense/mlp.h"

#include "shoal/layers/dense/affine_norm.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/projection.h"

namespace shoal {
namespace {

using Function = Activation::Function;

constexpr Index kMostDepth = 64;
constexpr float kNormEpsilon = 1e-5F;

// The layers of sequences need the compute type, which a projection does not give.
bool projects(const LayerSpec& spec, Index width) {
  return width == 1 && (!spec.graph.schema().has_sequences() || spec.view() == View::candidates);
}

Linear::Config linear_config(const LayerSpec& spec, Value x, Index width, bool has_bias) {
  return {width, Initializer::xavier_uniform(spec.graph.info(x).width, width),
          has_bias ? std::optional(Initializer{}) : std::nullopt};
}

}  // namespace

MlpConfig::MlpConfig(Options& options, std::optional<std::vector<Index>> usual_dims)
    : dims(options.integers("dims", std::move(usual_dims), {1, kMostWidth})) {
  require(!dims.empty() && count_of(dims) <= kMostDepth, "{}: expected 1 to {} widths", options.where("dims"),
          kMostDepth);
  // The first are in the order of the functions.
  const std::vector<std::string> names{"none", "relu", "silu", "sigmoid", "tanh", "swish_norm"};
  const auto chosen = options.choice_of("activation", names, static_cast<std::size_t>(Function::relu));
  gates_by_norm = chosen + 1 == names.size();
  activation = gates_by_norm ? Function::identity : static_cast<Function>(chosen);
}

Value add_mlp(const LayerSpec& spec, Value x, const MlpConfig& config) {
  for (std::size_t i = 0; i < config.dims.size(); ++i) {
    const std::string name = std::to_string(i);
    const bool is_last = i + 1 == config.dims.size();
    const bool activates = !is_last || config.activate_last;
    Function function = activates ? config.activation : Function::identity;
    if (is_last && projects(spec, config.dims[i])) {
      x = spec.add_part<Projection>(name, {x}, true);
    } else {
      Linear::Config linear = linear_config(spec, x, config.dims[i], true);
      // Fused, it would keep the weight's rows from being split.
      linear.relu = function == Function::relu && spec.graph.tensor_ranks() == 1;
      function = linear.relu ? Function::identity : function;
      x = spec.add_part<Linear>(name, {x}, linear);
    }
    if (activates && config.gates_by_norm) {
      x = spec.add_part<AffineNorm>(name + ".gate", {x}, kNormEpsilon, AffineNorm::Output::gated_input);
    }
    const float rate = activates ? config.dropout_rate : 0;
    if (function != Function::identity || rate > 0) {
      x = spec.add_part<Activation>(name + ".activation", {x}, function, rate);
    }
  }
  return x;
}

Value make_linear(LayerSpec& spec) {
  const Index width = spec.options.integer("dim", {}, {1, kMostWidth});
  const bool has_bias = spec.options.flag("bias", true);
  spec.inputs = {joined_inputs(spec)};
  return projects(spec, width) ? spec.add<Projection>(has_bias)
                               : spec.add<Linear>(linear_config(spec, spec.inputs.front(), width, has_bias));
}

Value make_mlp(LayerSpec& spec) {
  MlpConfig config(spec.options);
  const bool norms_last = spec.options.flag("norm_last", false);
  // A single output is a logit or a prediction.
  config.activate_last = spec.options.flag("activate_last", config.dims.back() > 1 && !norms_last);
  config.dropout_rate = spec.rate("dropout");
  const Value y = add_mlp(spec, joined_inputs(spec), config);
  return norms_last ? spec.add_part<AffineNorm>("norm", {y}, kNormEpsilon, AffineNorm::Output::normed) : y;
}

}  // namespace shoal
