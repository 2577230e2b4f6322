// Backward takes two sweeps: one by rows for the norm's means, and one by packs that also sums the columns.
#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/sequence/stu_rows.h"

namespace shoal {
namespace {

constexpr float kEpsilon = 1e-6F;

// The part of a norm that one group of columns has.
struct GroupAffine {
  Tensor weight, bias;
  bool is_shared;  // By the columns.

  GroupAffine(const Affine& all, Index group)
      : weight(all.groups > 0 ? all.weight.columns(group, 1) : all.weight),
        bias(all.groups > 0 ? all.bias.columns(group, 1) : all.bias),
        is_shared(all.groups > 0) {}

  SHOAL_HOST_DEVICE Pack weights(Index c) const {
    return is_shared ? Pack(weight(0, 0)) : load(weight, 0, c);
  }
  SHOAL_HOST_DEVICE Pack operator()(const Pack& normalized, Index c) const {
    return normalized * weights(c) + (is_shared ? Pack(bias(0, 0)) : load(bias, 0, c));
  }
};

// What the second sweep needs of a row.
struct alignas(16) RowSlope {
  Moments moments;
  float mean_g, mean_gn;

  // g(c) is the gradient of the normalised row.
  template <class G>
  SHOAL_HOST_DEVICE static void find(const Tensor& x, Index r, const G& g, PackLanes lanes,
                                     RowSlope* slopes) {
    const Moments moments = Moments::of(x, r, kEpsilon, lanes);
    Pack sum_g;
    Pack sum_gn;
    lanes.each(x.cols, [&](Index c) {
      const Pack gradient = g(c);
      sum_g = sum_g + gradient.first(x.cols - c);
      sum_gn = sum_gn + (gradient * moments.normalize(load(x, r, c))).first(x.cols - c);
    });
    const float share = 1.0F / static_cast<float>(x.cols);
    const RowSlope slope{moments, share * lanes.total(sum_g), share * lanes.total(sum_gn)};
    if (lanes.leader()) {
      slopes[r] = slope;
    }
  }

  SHOAL_HOST_DEVICE Pack operator()(const Pack& g, const Pack& n) const {
    return NormSlope{mean_g, mean_gn, moments.inverse_deviation}(g, n);
  }
};

struct Normalize {
  Tensor x, y;
  GroupAffine norm;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Moments moments = Moments::of(x, r, kEpsilon, lanes);
    lanes.each(x.cols, [&](Index c) { store(y, r, c, norm(moments.normalize(load(x, r, c)), c)); });
  }
};

struct NormalizeBackward {
  Tensor x, dy, residual;
  GradTensor dx;
  GroupAffine norm;
  RowSlope* slopes;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    RowSlope::find(x, r, [&](Index c) { return load(dy, r, c) * norm.weights(c); }, lanes, slopes);
  }

  SHOAL_HOST_DEVICE std::array<Pack, 2> operator()(Index r, Index c) const {
    const RowSlope slope = slopes[r];
    const Pack gradient = load(dy, r, c);
    const Pack n = slope.moments.normalize(load(x, r, c));
    store(dx, r, c, load(residual, r, c) + slope(gradient * norm.weights(c), n));
    return {gradient * n, gradient};
  }
};

// One group's columns of everything that the gating touches.
struct GatedGroup {
  Tensor gate, attended;
  std::array<Tensor, 3> thirds;  // Of `mixed`, or of its gradient.
  GroupAffine norm;
  Dropout dropout;
  Index left, whole_width;

  GatedGroup(const Gating& gating, const Tensor& mixed, Index group)
      : norm(gating.norm, group), dropout(gating.dropout), whole_width(gating.gate.cols) {
    const Index width = whole_width / larger<Index>(gating.norm.groups, 1);
    left = group * width;
    gate = gating.gate.columns(left, width);
    attended = gating.attended.columns(left, width);
    for (Index third = 0; third < 3; ++third) {
      thirds[third] = mixed.columns(third * whole_width + left, width);
    }
  }

  SHOAL_HOST_DEVICE Pack kept(const Dropout::Row& keep, Index third, Index c) const {
    return factors(keep, third * whole_width + left + c);
  }
};

struct Mix : GatedGroup {
  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    const Moments moments = Moments::of(attended, r, kEpsilon, lanes);
    lanes.each(gate.cols, [&](Index c) {
      const Pack u = silu(load(gate, r, c));
      const Pack a = load(attended, r, c);
      store(thirds[0], r, c, kept(keep, 0, c) * u);
      store(thirds[1], r, c, kept(keep, 1, c) * a);
      store(thirds[2], r, c, kept(keep, 2, c) * u * norm(moments.normalize(a), c));
    });
  }
};

struct MixBackward : GatedGroup {
  Tensor d_gate;
  RowSlope* slopes;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    const auto g = [&](Index c) {
      return kept(keep, 2, c) * load(thirds[2], r, c) * silu(load(gate, r, c)) * norm.weights(c);
    };
    RowSlope::find(attended, r, g, lanes, slopes);
  }

  SHOAL_HOST_DEVICE std::array<Pack, 3> operator()(Index r, Index c) const {
    const Dropout::Row keep = dropout.row(r);
    const RowSlope slope = slopes[r];
    const Pack raw_gate = load(gate, r, c);
    const Pack n = slope.moments.normalize(load(attended, r, c));
    const Pack d_product = kept(keep, 2, c) * load(thirds[2], r, c);
    const Pack d_normed = d_product * silu(raw_gate);
    const Pack du = kept(keep, 0, c) * load(thirds[0], r, c) + d_product * norm(n, c);
    const Pack da = kept(keep, 1, c) * load(thirds[1], r, c) + slope(d_normed * norm.weights(c), n);
    const Pack d_raw_gate = du * silu_slope(raw_gate);
    store(d_gate, r, c, d_raw_gate);
    store(thirds[1], r, c, da);
    return {d_normed * n, d_normed, d_raw_gate};
  }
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

// Each has a row to spare after its last.
template <std::size_t kSums>
std::array<Tensor, kSums> make_runs(TensorBuffer& memory, Index rows, Index cols) {
  const Index count = run_count(rows);
  const Tensor all = memory.resize(Index{kSums} * (count + 1), cols);
  std::array<Tensor, kSums> runs;
  for (Index i = 0; i < Index{kSums}; ++i) {
    runs[i] = all.slice(i * (count + 1), count);
  }
  return runs;
}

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

RowSlope* make_slopes(TensorBuffer& memory, Index rows) {
  return static_cast<RowSlope*>(memory.resize_packed(rows, sizeof(RowSlope) / sizeof(float)).data);
}

}  // namespace

void StuRows::normalize(const Tensor& x, const Affine& norm, const Tensor& y) const {
  for_packed_rows(device_, x.rows, Normalize{x, y, {norm, 0}});
}

void StuRows::normalize_backward(const Tensor& x, const Affine& norm, const Tensor& dy,
                                 const Tensor& residual, const GradTensor& dx, const Affine& d_norm) {
  const NormalizeBackward backward{x, dy, residual, dx, {norm, 0}, make_slopes(slopes_, x.rows)};
  const auto runs = make_runs<2>(runs_, x.rows, x.cols);
  for_packed_rows(device_, x.rows, backward);
  sum_runs(device_, x.rows, backward, runs);
  add_runs(device_, runs[0], d_norm.weight);
  add_runs(device_, runs[1], d_norm.bias);
}

void StuRows::mix(const Gating& gating, const Tensor& mixed) const {
  for (Index group = 0; group < larger<Index>(gating.norm.groups, 1); ++group) {
    for_packed_rows(device_, mixed.rows, Mix{{gating, mixed, group}});
  }
}

void StuRows::mix_backward(const Gating& gating, const Tensor& d_mixed, const Tensor& d_gate,
                           const Affine& d_norm, const Tensor& d_gate_bias) {
  const Index rows = d_mixed.rows;
  for (Index group = 0; group < larger<Index>(gating.norm.groups, 1); ++group) {
    const GatedGroup part(gating, d_mixed, group);
    const Index width = part.gate.cols;
    const MixBackward backward{part, d_gate.columns(part.left, width), make_slopes(slopes_, rows)};
    const auto runs = make_runs<3>(runs_, rows, width);
    for_packed_rows(device_, rows, backward);
    sum_runs(device_, rows, backward, runs);
    const GroupAffine gradients(d_norm, group);
    finish_runs(device_, runs[0], gradients.weight);
    finish_runs(device_, runs[1], gradients.bias);
    add_runs(device_, runs[2], d_gate_bias.columns(part.left, width));
  }
}

}  // namespace shoal
