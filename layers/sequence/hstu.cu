#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/head_shape.h"
#include "shoal/layers/sequence/hstu.h"
#include "shoal/layers/sequence/learned_position.h"
#include "shoal/layers/sequence/split_norm_rows.h"

namespace shoal {
namespace {

constexpr float kEpsilon = 1e-6F;

// The projection holds u, v, q and k, head after head. Attention reads a copy of v, q and k in which each
// head starts on 16 bytes, so all of that copy's sections are `pitch` wide.
struct Layout {
  Index heads, key_width, value_width, pitch;

  SHOAL_HOST_DEVICE Index gate_width() const { return heads * value_width; }
  SHOAL_HOST_DEVICE Index sections() const { return 3 * heads; }
  SHOAL_HOST_DEVICE Index width_of(Index section) const { return section < heads ? value_width : key_width; }

  SHOAL_HOST_DEVICE Index start_in_projection(Index section) const {
    return section < heads ? gate_width() + section * value_width
                           : 2 * gate_width() + (section - heads) * key_width;
  }

  std::vector<Index> projection_sections() const {
    return {gate_width(), gate_width(), heads * key_width, heads * key_width};
  }

  Index projection_width() const { return 2 * heads * (value_width + key_width); }

  Heads part(const Tensor& vqk, Index number) const {
    return {vqk.columns(number * heads * pitch, heads * pitch), width_of(number * heads), pitch};
  }
};

// One section of one token, in the projection and in the copy.
struct Section {
  Index token, width, in_projection, in_copy;

  SHOAL_HOST_DEVICE Section(const Layout& layout, Index row) : token(quotient(row, layout.sections())) {
    const Index section = row - token * layout.sections();
    width = layout.width_of(section);
    in_projection = layout.start_in_projection(section);
    in_copy = section * layout.pitch;
  }
};

struct Activate {
  Layout layout;
  Tensor z, vqk;

  SHOAL_HOST_DEVICE void operator()(Index row, PackLanes lanes) const {
    const Section part(layout, row);
    const Tensor from = z.columns(part.in_projection, part.width);
    // Whole packs: the copy has room for them, and its readers stop at the head's width.
    lanes.each(part.width,
               [&](Index c) { store(vqk, part.token, part.in_copy + c, silu(load(from, part.token, c))); });
  }
};

struct ActivateBackward {
  Layout layout;
  Tensor z, d_vqk;
  GradTensor dz;

  SHOAL_HOST_DEVICE void operator()(Index row, PackLanes lanes) const {
    const Section part(layout, row);
    const Tensor from = z.columns(part.in_projection, part.width);
    const GradTensor to{dz.tensor.columns(part.in_projection, part.width), dz.accumulate};
    lanes.each(part.width, [&](Index c) {
      store(to, part.token, c,
            load(d_vqk, part.token, part.in_copy + c) * silu_slope(load(from, part.token, c)));
    });
  }
};

template <bool kSplit>
struct Gate {
  Tensor z, attended, y;
  Dropout dropout;
  SplitNormRows norms;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(t);
    const Moments moments = kSplit ? norms.moments(t) : Moments::of(attended, t, kEpsilon, lanes);
    lanes.each(y.cols, [&](Index c) {
      const Pack normalized = moments.normalize(load(attended, t, c));
      store(y, t, c, factors(keep, kSplit ? norms.first_column + c : c) * silu(load(z, t, c)) * normalized);
    });
  }
};

// With heads that are split, it stops at the norm, for `FinishGateBackward` to go on.
template <bool kSplit>
struct GateBackward {
  Layout layout;
  Tensor z, attended, dy, d_normalized, d_attended;
  GradTensor du;
  Dropout dropout;
  SplitNormRows norms;

  SHOAL_HOST_DEVICE void pass_norm(Index t, const Moments& moments, const NormSlope& slope,
                                   PackLanes lanes) const {
    for (Index head = 0; head < layout.heads; ++head) {
      const Index from = head * layout.value_width;
      lanes.each(layout.value_width, [&](Index c) {
        const Pack normalized = moments.normalize(load(attended, t, from + c));
        store(d_attended, t, head * layout.pitch + c, slope(load(d_normalized, t, from + c), normalized));
      });
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(t);
    const Moments moments = kSplit ? norms.moments(t) : Moments::of(attended, t, kEpsilon, lanes);
    const auto g = [&](Index c) {
      return load(d_normalized, t, c);
    };
    const auto n = [&](Index c) {
      return moments.normalize(load(attended, t, c));
    };
    lanes.each(dy.cols, [&](Index c) {
      const Pack d_product = factors(keep, kSplit ? norms.first_column + c : c) * load(dy, t, c);
      const Pack gate = load(z, t, c);
      const Pack d_gate = d_product * n(c) * silu_slope(gate);
      store(d_normalized, t, c, d_product * silu(gate));
      store(du, t, c, d_gate);
    });
    const NormSlope slope = NormSlope::of(dy.cols, g, n, moments.inverse_deviation, lanes);
    lanes.meet();
    kSplit ? norms.offer(t, slope, lanes) : pass_norm(t, moments, slope, lanes);
  }
};

struct FinishGateBackward {
  GateBackward<true> gate;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    gate.pass_norm(t, gate.norms.moments(t), gate.norms.slope(t), lanes);
  }
};

// Moves the sums into the gradients, and leaves them zero for the next step.
struct CollectBiasGradients {
  BiasedSilu weighting;
  float* d_position_bias;
  float* d_time_bias;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    ExactSum total{};
    for (Index copy = 0; copy < BiasedSilu::kSumCopies; ++copy) {
      total.fixed += weighting.position_sums(copy)[i].fixed;
    }
    for (Index copy = 0; copy < BiasedSilu::kSumCopies; ++copy) {
      weighting.position_sums(copy)[i] = {};
    }
    (i < weighting.max_length ? d_position_bias[i] : d_time_bias[i - weighting.max_length]) += total.value();
  }
};

// From the projection z to drop(u * norm(attention)).
class Mixer final : public Layer {
 public:
  Mixer(Setup& setup, const Layout& layout, Index max_length, float dropout_rate)
      : layout_(layout),
        max_length_(max_length),
        dropout_rate_(dropout_rate),
        site_(setup.draw_site("dropout")),
        time_field_(setup.field_named("time")),
        next_time_field_(setup.field_named("next_time")),
        position_bias_(setup.parameter("position_bias", {2 * max_length - 1}, Initializer::normal(0.02))),
        time_bias_(setup.parameter("time_bias", {BiasedSilu::kTimeBuckets}, Initializer::normal(0.02))),
        vqk_(setup.split_scratch(layout.sections() * layout.pitch, Lifetime::saved)),
        attended_(setup.split_scratch(layout.gate_width(), Lifetime::saved)),
        d_normalized_(setup.split_scratch(layout.gate_width(), Lifetime::backward, DType::f32)),
        d_attended_(setup.split_scratch(layout.heads * layout.pitch, Lifetime::backward)),
        d_vqk_(setup.split_scratch(layout.sections() * layout.pitch, Lifetime::backward)),
        bias_sums_(setup.graph().device(), BiasedSilu::kSumCopies * (max_length + BiasedSilu::kTimeBuckets)) {
    setup.works_on_sequences();
    setup.costs({.per_pair = static_cast<double>(2 * layout.heads * layout.pitch)});
    setup.output(layout.gate_width());
    setup.keep_input(0);
    bias_sums_.fill_bytes(0);
    if (splits_heads(setup, layout.heads)) {
      setup.splits({.inputs = "h", .output = 'h'});
      norm_.declare(setup, layout.gate_width());
    }
  }

  void localize(const TensorSplit& split) override { layout_.heads /= split.parts; }

  void forward(const Pass& pass) override {
    const Tensor attended = pass.scratch(attended_);
    for_packed_rows(pass.device(), pass.tokens() * layout_.sections(),
                    Activate{layout_, pass.input(0), pass.scratch(vqk_)});
    attend(pass.device(), pass.tuned(), inputs(pass), weighting(pass),
           Heads::packed(attended, layout_.heads));
    pass.split().exists() ? gate<true>(pass) : gate<false>(pass);
  }

  void backward(const Pass& pass) override {
    const Tensor d_attended = pass.scratch(d_attended_);
    const Tensor d_vqk = pass.scratch(d_vqk_);
    pass.split().exists() ? gate_backward<true>(pass) : gate_backward<false>(pass);
    attend_backward(pass.device(), pass.tuned(), inputs(pass), weighting(pass),
                    {layout_.part(d_attended, 0), layout_.part(d_vqk, 1), layout_.part(d_vqk, 2),
                     layout_.part(d_vqk, 0)});
    pass.beside([&] {
      for_each(pass.device(), weighting(pass).sums_in_copy(),
               CollectBiasGradients{weighting(pass), pass.gradient(position_bias_).row<float>(0),
                                    pass.gradient(time_bias_).row<float>(0)});
    });
    for_packed_rows(pass.device(), pass.tokens() * layout_.sections(),
                    ActivateBackward{layout_, pass.input(0), d_vqk, pass.grad(0)});
  }

 private:
  template <bool kSplit>
  void gate(const Pass& pass) const {
    const Tensor attended = pass.scratch(attended_);
    norm_.measure(pass, attended, kEpsilon);
    for_packed_rows(
        pass.device(), pass.tokens(),
        Gate<kSplit>{
            pass.input(0), attended, pass.output(), pass.dropout(site_, dropout_rate_), {norm_.rows(pass)}});
  }

  template <bool kSplit>
  void gate_backward(const Pass& pass) const {
    const GradTensor du{pass.grad(0).tensor.columns(0, layout_.gate_width()), pass.grad(0).accumulate};
    const GateBackward<kSplit> backward{layout_,
                                        pass.input(0),
                                        pass.scratch(attended_),
                                        pass.output_grad(),
                                        pass.scratch(d_normalized_),
                                        pass.scratch(d_attended_),
                                        du,
                                        pass.dropout(site_, dropout_rate_),
                                        {norm_.rows(pass)}};
    for_packed_rows(pass.device(), pass.tokens(), backward);
    if constexpr (kSplit) {
      norm_.share_slopes(pass);
      for_packed_rows(pass.device(), pass.tokens(), FinishGateBackward{backward});
    }
  }

  AttentionInputs inputs(const Pass& pass) const {
    const Tensor vqk = pass.scratch(vqk_);
    return {pass.jagged(), layout_.heads, layout_.part(vqk, 1), layout_.part(vqk, 2), layout_.part(vqk, 0)};
  }

  BiasedSilu weighting(const Pass& pass) const {
    return {pass.jagged(),
            pass.batch().fields[time_field_],
            pass.batch().fields[next_time_field_],
            pass.master(position_bias_).row<float>(0),
            pass.master(time_bias_).row<float>(0),
            static_cast<std::int32_t>(max_length_),
            1.0F / static_cast<float>(max_length_),
            bias_sums_.data()};
  }

  Layout layout_;
  Index max_length_;
  float dropout_rate_;
  DrawSite site_;
  int time_field_, next_time_field_;
  const Parameter& position_bias_;
  const Parameter& time_bias_;
  Scratch vqk_, attended_, d_normalized_, d_attended_, d_vqk_;
  Array<ExactSum> bias_sums_;
  SplitNorm norm_;
};

}  // namespace

Value make_hstu(LayerSpec& spec) {
  const Index width = spec.sole_input_width();
  const Index blocks = spec.options.integer("blocks", 1, {1, 256});
  const auto [heads, key_width, value_width] = read_head_shape(spec, width);
  const Layout layout{heads, key_width, value_width, padded(larger(key_width, value_width))};
  const Index max_length = read_max_length(spec);
  const float dropout = spec.rate("dropout");

  Linear::Config projection{layout.projection_width(), Initializer::normal(0.02)};
  if (heads % spec.graph.tensor_ranks() == 0) {
    projection.sections = layout.projection_sections();
  }
  const Linear::Config out{width, Initializer::xavier_uniform(layout.gate_width(), width),
                           Initializer::bias_after(layout.gate_width())};
  Value x = spec.inputs.front();
  for (Index block = 0; block < blocks; ++block) {
    const auto part = [block](std::string_view name) {
      return fmt::format("{}.{}", block, name);
    };
    const Value normalized = spec.add_part<LayerNorm>(part("norm"), {x}, kEpsilon);
    const Value z = spec.add_part<Linear>(part("uvqk"), {normalized}, projection);
    const Value mixed = spec.add_part<Mixer>(part("mixer"), {z}, layout, max_length, dropout);
    x = spec.add_part<Linear>(part("out"), {mixed, x}, out);
  }
  return x;
}

}  // namespace shoal
