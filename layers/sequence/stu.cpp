#include "shoal/layers/sequence/stu.h"

#include "shoal/framework/gemm.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/head_shape.h"
#include "shoal/layers/sequence/learned_position.h"
#include "shoal/layers/sequence/stu_rows.h"

namespace shoal {
namespace {

struct NormParameters {
  Parameter& weight;
  Parameter& bias;
  Index groups;

  NormParameters(Setup& setup, std::string_view name, Index width, Index group_count = 0)
      : weight(setup.parameter(fmt::format("{}.weight", name), {group_count > 0 ? group_count : width},
                               {Initializer::Kind::ones})),
        bias(setup.parameter(fmt::format("{}.bias", name), weight.shape, {})),
        groups(group_count) {}

  Affine values(const Pass& pass) const { return {pass.master(weight), pass.master(bias), groups}; }
  Affine gradients(const Pass& pass) const { return {pass.gradient(weight), pass.gradient(bias), groups}; }
};

Parameter& matrix(Setup& setup, std::string_view name, Index in, Index out) {
  Parameter& weight = setup.parameter(name, {in, out}, Initializer::xavier_uniform(in, out));
  weight.is_overwritten = true;
  return weight;
}

Index width_of_sequences(Setup& setup) {
  setup.works_on_sequences();
  return setup.input_width(0);
}

// What both passes read, apart from the attention's output. The normed input is quick to find, and never
// kept.
struct Stages {
  Scratch normed, projected, mixed;
};

// The products are large enough to fill a GPU, so backward runs in line. That lets it write gradients over
// values that it has finished with.
class StuBlock final : public Layer {
 public:
  StuBlock(Setup& setup, const StuConfig& config)
      : config_(config),
        width_(width_of_sequences(setup)),
        gate_width_(config.heads * config.value_width),
        projection_width_(2 * config.heads * (config.value_width + config.key_width)),
        in_norm_(setup, "in_norm", width_),
        uvqk_weight_(matrix(setup, "uvqk.weight", width_, projection_width_)),
        uvqk_bias_(setup.parameter("uvqk.bias", {projection_width_}, {})),
        out_norm_(setup, "out_norm", gate_width_, config.has_group_norm ? config.heads : 0),
        out_weight_(matrix(setup, "out.weight", 3 * gate_width_, width_)),
        site_(setup.draw_site("dropout")),
        forward_(stages(setup, Lifetime::forward)),
        backward_(stages(setup, Lifetime::backward)),
        attended_(setup.split_scratch(gate_width_, Lifetime::saved)),
        d_projected_(setup.split_scratch(projection_width_, Lifetime::backward)),
        rows_(setup.graph().device(), setup.graph().settings().tuned) {
    setup.output(width_);
    setup.costs({static_cast<double>(width_ * (projection_width_ + 3 * gate_width_)),
                 static_cast<double>(config.heads * (config.key_width + config.value_width)),
                 config.mask.window});
    setup.keep_input(0);
    setup.has_no_side_work();
    if (splits_heads(setup, config.heads)) {
      declare_split(setup);
    }
  }

  void localize(const TensorSplit& split) override {
    config_.heads /= split.parts;
    gate_width_ /= split.parts;
    projection_width_ /= split.parts;
    out_norm_.groups /= split.parts;
  }

  void forward(const Pass& pass) override {
    rows_.normalize(pass.input(0), in_norm_.values(pass), pass.scratch(forward_.normed));
    project(pass, forward_);
    attend(pass.device(), pass.tuned(), attention_inputs(pass, pass.scratch(forward_.projected)), weighting(),
           Heads::packed(pass.scratch(attended_), config_.heads));
    const Tensor mixed = pass.scratch(forward_.mixed);
    split_norm_.measure(pass, pass.scratch(attended_), kNormEpsilon);
    rows_.mix(gating(pass, forward_), mixed);
    gemm(pass.device(), Product{mixed, pass.weight(out_weight_), pass.output(),
                                pass.adds_addends() ? pass.input(0) : Tensor{}});
  }

  void backward(const Pass& pass) override {
    const Tensor normed = pass.scratch(backward_.normed);
    rows_.normalize(pass.input(0), in_norm_.values(pass), normed);
    if (config_.recomputes) {
      project(pass, backward_);
      rows_.mix(gating(pass, backward_), pass.scratch(backward_.mixed));
    }
    Device& device = pass.device();
    const Tensor dy = pass.output_grad();
    const Tensor mixed = pass.scratch(backward_.mixed);
    gemm(device, transposed(mixed), dy, pass.grad(out_weight_));
    gemm(device, dy, transposed(pass.weight(out_weight_)), {mixed});
    find_projection_gradient(pass, mixed);

    const Tensor d_projected = pass.scratch(d_projected_);
    gemm(device, transposed(normed), d_projected, pass.grad(uvqk_weight_));
    gemm(device, d_projected, transposed(pass.weight(uvqk_weight_)), {normed});
    rows_.normalize_backward(pass.input(0), in_norm_.values(pass), normed,
                             {dy, pass.adds_addends() ? 1.0F : 0.0F}, pass.grad(0), in_norm_.gradients(pass));
  }

 private:
  // Each rank takes some heads, and makes a term of the output.
  void declare_split(Setup& setup) {
    const Index key_columns = config_.heads * config_.key_width;
    setup.splits({.preferred = 'h'});
    uvqk_weight_.labels = std::string{Labels::kWhole, 'h'};
    out_weight_.labels = std::string{'h', Labels::kWhole};
    uvqk_bias_.labels = out_norm_.weight.labels = out_norm_.bias.labels = std::string{'h'};
    uvqk_weight_.column_dim.sections = {gate_width_, gate_width_, key_columns, key_columns};
    uvqk_bias_.column_dim = uvqk_weight_.column_dim;
    out_weight_.row_dim.sections = {gate_width_, gate_width_, gate_width_};
    if (!config_.has_group_norm) {
      split_norm_.declare(setup, gate_width_);
    }
  }

  Stages stages(Setup& setup, Lifetime pass) const {
    const Scratch normed = setup.scratch(width_, pass);
    if (!config_.recomputes && pass == Lifetime::backward) {
      return {normed, forward_.projected, forward_.mixed};
    }
    const Lifetime lifetime = config_.recomputes ? pass : Lifetime::saved;
    return {normed, setup.split_scratch(projection_width_, lifetime),
            setup.split_scratch(3 * gate_width_, lifetime)};
  }

  void project(const Pass& pass, const Stages& stages) const {
    const Tensor normed = pass.scratch(stages.normed);
    gemm(pass.device(),
         Product{
             normed, pass.weight(uvqk_weight_), pass.scratch(stages.projected), {}, pass.weight(uvqk_bias_)});
  }

  void find_projection_gradient(const Pass& pass, const Tensor& d_mixed) {
    const Tensor d_projected = pass.scratch(d_projected_);
    const Tensor d_bias = pass.gradient(uvqk_bias_);
    rows_.mix_backward(gating(pass, backward_), d_mixed, d_projected.columns(0, gate_width_),
                       out_norm_.gradients(pass), d_bias, [&] { split_norm_.share_slopes(pass); });
    const AttentionInputs results = attention_inputs(pass, d_projected);
    const Heads d_attended = Heads::packed(d_mixed.columns(gate_width_, gate_width_), config_.heads);
    attend_backward(pass.device(), pass.tuned(), attention_inputs(pass, pass.scratch(backward_.projected)),
                    weighting(), {d_attended, results.q, results.k, results.v});
    add_column_sums(pass.device(), d_projected.columns(gate_width_, projection_width_ - gate_width_),
                    d_bias.row<float>(0) + gate_width_);
  }

  // The projection holds u, v, q and k, head after head.
  AttentionInputs attention_inputs(const Pass& pass, const Tensor& projected) const {
    const Index key_columns = config_.heads * config_.key_width;
    const auto part = [&](Index first, Index count) {
      return Heads::packed(projected.columns(first, count), config_.heads);
    };
    Jagged jagged = pass.jagged();
    jagged.targets = config_.is_target_aware ? jagged.targets : nullptr;
    return {jagged, config_.heads, part(2 * gate_width_, key_columns),
            part(2 * gate_width_ + key_columns, key_columns), part(gate_width_, gate_width_)};
  }

  MaskedSilu weighting() const {
    return {config_.alpha, 1.0F / static_cast<float>(config_.max_length), config_.mask};
  }

  Gating gating(const Pass& pass, const Stages& stages) const {
    return {pass.scratch(stages.projected).columns(0, gate_width_),
            pass.scratch(attended_),
            out_norm_.values(pass),
            pass.dropout(site_, config_.dropout_rate),
            pass.split(),
            split_norm_.rows(pass)};
  }

  StuConfig config_;
  Index width_, gate_width_, projection_width_;
  NormParameters in_norm_;
  Parameter& uvqk_weight_;
  Parameter& uvqk_bias_;
  NormParameters out_norm_;
  Parameter& out_weight_;
  DrawSite site_;
  Stages forward_, backward_;
  Scratch attended_, d_projected_;
  StuRows rows_;
  SplitNorm split_norm_;
};

MaskRule read_mask(LayerSpec& spec) {
  constexpr Index kMostRows = Index{1} << 21;
  const Index window = spec.options.integer("window", 0, {0, kMostRows});
  const Index full_tail = spec.options.integer("full_tail", 0, {0, kMostRows});
  require(full_tail == 0 || window > 0, "{}: it exempts rows from the window, but there is none",
          spec.options.where("full_tail"));
  const Index contextual = spec.graph.contextual(spec.view());
  const bool sees_history = contextual > 0 && spec.options.flag("context_sees_history", true);
  return {.window = static_cast<std::int32_t>(window),
          .contextual = static_cast<std::int32_t>(sees_history ? contextual : 0),
          .full_tail = static_cast<std::int32_t>(full_tail)};
}

}  // namespace

Value add_stu_block(Graph& graph, const std::string& name, Value input, const std::string& where,
                    const StuConfig& config) {
  return graph.add<StuBlock>(name, {input}, where, config);
}

Value make_stu(LayerSpec& spec) {
  const Index width = spec.sole_input_width();
  const Index blocks = spec.options.integer("blocks", 1, {1, 256});
  const auto [heads, key_width, value_width] = read_head_shape(spec, width);
  StuConfig config{heads, key_width, value_width};
  const double usual_alpha = 1 / std::sqrt(static_cast<double>(config.key_width));
  config.alpha = static_cast<float>(spec.options.number("alpha", usual_alpha, {1e-9, 1e9}));
  config.max_length = read_max_length(spec);
  config.mask = read_mask(spec);
  config.has_group_norm = spec.options.flag("group_norm", false);
  config.dropout_rate = spec.rate("dropout");
  config.recomputes = spec.options.flag("recompute", false);

  Value x = spec.inputs.front();
  for (Index block = 0; block < blocks; ++block) {
    x = add_stu_block(spec.graph, fmt::format("{}.{}", spec.name, block), x, spec.options.where(), config);
  }
  return x;
}

}  // namespace shoal
