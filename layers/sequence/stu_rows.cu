#include "shoal/layers/sequence/normalized_sweep.h"
#include "shoal/layers/sequence/stu_rows.h"

namespace shoal {
namespace {

template <std::size_t kCount>
using Packs = std::array<Pack, kCount>;

struct Normalize {
  static constexpr std::size_t kSums = 0;
  struct State {};

  std::array<Tensor, 1> inputs;
  std::array<GradTensor, 1> outputs;
  ColumnAffine norm;

  SHOAL_HOST_DEVICE static State begin(const Packs<1>& /*packs*/, const AffinePacks& /*affine*/, Index /*r*/,
                                       Index /*c*/) {
    return {};
  }

  SHOAL_HOST_DEVICE static Packs<1> finish(State /*state*/, const Packs<1>& /*packs*/,
                                           const AffinePacks& affine, const Pack& n,
                                           const Pack& /*d_input*/) {
    return {affine(n)};
  }
};

struct NormalizeBackward {
  static constexpr std::size_t kSums = 2;  // For the weight and the bias.
  struct State {
    Pack g;
  };

  std::array<Tensor, 3> inputs;  // x, dy and the residual's gradient.
  std::array<GradTensor, 1> outputs;
  ColumnAffine norm;
  float residual_factor;

  SHOAL_HOST_DEVICE static State begin(const Packs<3>& packs, const AffinePacks& affine, Index /*r*/,
                                       Index /*c*/) {
    return {packs[1] * affine.weight};
  }

  SHOAL_HOST_DEVICE Packs<3> finish(const State& /*state*/, const Packs<3>& packs,
                                    const AffinePacks& /*affine*/, const Pack& n, const Pack& d_input) const {
    const auto& [x, dy, d_residual] = packs;
    return {residual_factor * d_residual + d_input, dy * n, dy};
  }
};

// The factors of columns [c, c + 8), with rates in steps of 2^-16. Two columns share a hash, since one for
// each takes as long as moving the values.
SHOAL_HOST_DEVICE Pack coarse_factors(const Dropout::Row& keep, Index c) {
  if (keep.threshold == 0 || keep.recorded != nullptr) {
    return factors(keep, c);
  }
  const auto first = static_cast<std::uint32_t>(c);
  Pack pack;
#ifdef __CUDA_ARCH__
  std::uint32_t words[5] = {};
#pragma unroll
  for (std::uint32_t i = 0; i < 4; ++i) {
    words[i] = keep.key.bits32(first / 2 + i);
  }
  if (first % 2 == 1) {
    words[4] = keep.key.bits32(first / 2 + 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words[i] = __funnelshift_r(words[i], words[i + 1], 16);
    }
  }
#pragma unroll
  for (int i = 0; i < Pack::kSize; ++i) {
    pack.values[i] =
        words[i / 2] << (i % 2 == 0 ? 16 : 0) >= (keep.threshold & 0xffff0000U) ? keep.scale : 0.0F;
  }
#else
  const Bits8 columns = first + Bits8{0, 1, 2, 3, 4, 5, 6, 7};
  const Bits8 bits = keep.key.bits32(columns / 2) >> (columns % 2 * 16) & 0xffffU;
  pack.values = bits >= keep.threshold >> 16U ? Pack(keep.scale).values : Float8{};
#endif
  return pack;
}

// The dropout of one group's columns in each third of the mixed row.
struct ThirdsDropout {
  Dropout dropout;
  Index left, third_width;

  SHOAL_HOST_DEVICE Packs<3> at(Index r, Index c) const {
    const Dropout::Row keep = dropout.row(r);
    return {coarse_factors(keep, left + c), coarse_factors(keep, third_width + left + c),
            coarse_factors(keep, 2 * third_width + left + c)};
  }
};

struct Mix {
  static constexpr std::size_t kSums = 0;
  struct State {
    Index r, c;
  };

  std::array<Tensor, 2> inputs;  // a and the gate.
  std::array<GradTensor, 3> outputs;
  ColumnAffine norm;
  ThirdsDropout dropout;

  SHOAL_HOST_DEVICE static State begin(const Packs<2>& /*packs*/, const AffinePacks& /*affine*/, Index r,
                                       Index c) {
    return {r, c};
  }

  SHOAL_HOST_DEVICE Packs<3> finish(State state, const Packs<2>& packs, const AffinePacks& affine,
                                    const Pack& n, const Pack& /*d_input*/) const {
    const Packs<3> keep = dropout.at(state.r, state.c);
    const Pack u = silu(packs[1]);
    return {keep[0] * u, keep[1] * packs[0], keep[2] * u * affine(n)};
  }
};

struct MixBackward {
  static constexpr std::size_t kSums = 3;  // For the norm's weight and bias, and the gate's bias.
  struct State {
    Pack g;
    Pack d_normed;
    Pack da;  // Through its own third.
    Pack d_gate_at_zero, d_gate_by_n;
  };

  std::array<Tensor, 5> inputs;       // a, the gate, and the gradients of the thirds.
  std::array<GradTensor, 2> outputs;  // The gradients of a and of the gate.
  ColumnAffine norm;
  ThirdsDropout dropout;

  SHOAL_HOST_DEVICE State begin(const Packs<5>& packs, const AffinePacks& affine, Index r, Index c) const {
    const Packs<3> keep = dropout.at(r, c);
    const Pack d_product = keep[2] * packs[4];
    const Pack d_normed = d_product * silu(packs[1]);
    const Pack slope = silu_slope(packs[1]);
    return {d_normed * affine.weight, d_normed, keep[1] * packs[3],
            (keep[0] * packs[2] + d_product * affine.bias) * slope, d_product * affine.weight * slope};
  }

  SHOAL_HOST_DEVICE static Packs<5> finish(const State& state, const Packs<5>& /*packs*/,
                                           const AffinePacks& /*affine*/, const Pack& n,
                                           const Pack& d_input) {
    const Pack d_gate = state.d_gate_at_zero + state.d_gate_by_n * n;
    return {state.da + d_input, d_gate, state.d_normed * n, state.d_normed, d_gate};
  }
};

// One of the groups of columns that are normalised apart.
class Group {
 public:
  Group(const Gating& gating, Index number)
      : number_(number),
        third_width_(gating.gate.cols),
        width_(third_width_ / count_in(gating)),
        split_(gating.split) {}

  static Index count_in(const Gating& gating) { return larger<Index>(gating.norm.groups, 1); }

  Tensor of(const Tensor& x, Index third = 0) const {
    return x.columns(third * third_width_ + number_ * width_, width_);
  }

  ColumnAffine of(const Affine& all) const {
    if (all.groups == 0) {
      return {all.weight, all.bias};
    }
    return {all.weight.columns(number_, 1), all.bias.columns(number_, 1)};
  }

  ThirdsDropout of(const Dropout& dropout) const {
    return {dropout, split_.coordinate * third_width_ + number_ * width_, split_.parts * third_width_};
  }

 private:
  Index number_, third_width_, width_;
  TensorSplit split_;
};

struct AddColumns {
  Tensor sums, total;

  SHOAL_HOST_DEVICE void operator()(Index /*row*/, Lanes lanes) const {
    const float sum = lanes.sum(sums.cols, [&](Index c) { return sums(0, c); });
    if (lanes.leader()) {
      *total.row<float>(0) += sum;
    }
  }
};

// `totals` has a number for each column, or one for all.
void finish_runs(Device& device, const Tensor& runs, const Tensor& totals) {
  if (totals.cols == runs.cols) {
    add_runs(device, runs, totals);
    return;
  }
  const Tensor spare = runs.slice(runs.rows, 1);
  zero_tensor(device, spare);
  add_runs(device, runs, spare);
  for_rows(device, 1, AddColumns{spare, totals});
}

}  // namespace

void StuRows::normalize(const Tensor& x, const Affine& norm, const Tensor& y) {
  sweep_normalized(device_, tuned_, Normalize{{x}, {GradTensor{y}}, {norm.weight, norm.bias}}, runs_);
}

void StuRows::normalize_backward(const Tensor& x, const Affine& norm, const Tensor& dy,
                                 const ScaledTensor& residual, const GradTensor& dx, const Affine& d_norm) {
  const NormalizeBackward backward{{x, dy, residual.tensor}, {dx}, {norm.weight, norm.bias}, residual.factor};
  const auto runs = sweep_normalized(device_, tuned_, backward, runs_);
  add_runs(device_, runs[0], d_norm.weight);
  add_runs(device_, runs[1], d_norm.bias);
}

void StuRows::mix(const Gating& gating, const Tensor& mixed) {
  for (Index number = 0; number < Group::count_in(gating); ++number) {
    const Group group(gating, number);
    const Mix mix{{group.of(gating.attended), group.of(gating.gate)},
                  {{{group.of(mixed, 0)}, {group.of(mixed, 1)}, {group.of(mixed, 2)}}},
                  group.of(gating.norm),
                  group.of(gating.dropout)};
    if (gating.norms.exist()) {
      sweep_split(device_, mix, gating.norms, {}, runs_);
    } else {
      sweep_normalized(device_, tuned_, mix, runs_);
    }
  }
}

void StuRows::mix_backward(const Gating& gating, const Tensor& d_mixed, const Tensor& d_gate,
                           const Affine& d_norm, const Tensor& d_gate_bias,
                           const std::function<void()>& share_slopes) {
  for (Index number = 0; number < Group::count_in(gating); ++number) {
    const Group group(gating, number);
    const MixBackward backward{{group.of(gating.attended), group.of(gating.gate), group.of(d_mixed, 0),
                                group.of(d_mixed, 1), group.of(d_mixed, 2)},
                               {{{group.of(d_mixed, 1)}, {group.of(d_gate)}}},
                               group.of(gating.norm),
                               group.of(gating.dropout)};
    const auto runs = gating.norms.exist() ? sweep_split(device_, backward, gating.norms, share_slopes, runs_)
                                           : sweep_normalized(device_, tuned_, backward, runs_);
    finish_runs(device_, runs[0], group.of(d_norm).weight);
    finish_runs(device_, runs[1], group.of(d_norm).bias);
    add_runs(device_, runs[2], group.of(d_gate_bias));
  }
}

}  // namespace shoal
