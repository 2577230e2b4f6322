// The reference kernels, one row of one head at a time, and the choice between them and the tuned ones.
#include <type_traits>

#include "shoal/framework/launch.h"
#include "shoal/layers/sequence/attention.h"

namespace shoal {
namespace {

SHOAL_HOST_DEVICE float dot(const Tensor& a, Index i, const Tensor& b, Index j, Lanes lanes) {
  return lanes.sum(a.cols, [&](Index c) { return a(i, c) * b(j, c); });
}

// A weighted sum of rows in fp32, of which each worker holds its own columns.
class RowSum {
 public:
  SHOAL_HOST_DEVICE explicit RowSum(Lanes lanes) : lanes_(lanes) {}

  SHOAL_HOST_DEVICE void add(float weight, const Tensor& x, Index r) {
    lanes_.each(x.cols, [&](Index c) { sums_[c / Lanes::kCount] += weight * x(r, c); });
  }

  SHOAL_HOST_DEVICE void store(const Tensor& y, Index r) const {
    lanes_.each(y.cols, [&](Index c) { y.set(r, c, sums_[c / Lanes::kCount]); });
  }

 private:
  Lanes lanes_;
  std::array<float, kMostHeadWidth / Lanes::kCount> sums_{};
};

// body(token) for each key that the query `token` sees, or else for each query that sees that key.
template <bool kAsQuery, class Weighting, class Body>
SHOAL_HOST_DEVICE void for_partners(const Jagged& jagged, const Weighting& weighting, Index token,
                                    const Body& body) {
  if (jagged.is_padding(token)) {
    return;
  }
  const auto mask = weighting.mask(jagged, jagged.sample_of(token));
  const std::int32_t own = jagged.position(token);
  for (std::int32_t other = 0; other < mask.length; ++other) {
    if (kAsQuery ? mask.sees(own, other) : mask.sees(other, own)) {
      body(token - own + other);
    }
  }
}

// A token of padding has position -1, so that its loop over keys is empty.
struct LogSums {
  AttentionInputs in;
  CausalSoftmax softmax;

  SHOAL_HOST_DEVICE void operator()(Index row, Lanes lanes) const {
    const Index i = row / in.heads;
    const Index head = row % in.heads;
    float top = -INFINITY;
    float sum = 0;
    for (Index j = i - in.jagged.position(i); j <= i; ++j) {
      const float logit = softmax.scale * dot(in.q[head], i, in.k[head], j, lanes);
      const float new_top = larger(top, logit);
      sum = sum * exponential(top - new_top) + exponential(logit - new_top);
      top = new_top;
    }
    if (lanes.leader()) {
      softmax.log_sums.set(i, head, top + logf(sum));
    }
  }
};

template <class Weighting>
struct Forward {
  AttentionInputs in;
  Weighting weighting;
  Heads out;

  SHOAL_HOST_DEVICE void operator()(Index row, Lanes lanes) const {
    const Index i = row / in.heads;
    const Index head = row % in.heads;
    const auto query = weighting.query(i, head);
    RowSum sum(lanes);
    for_partners<true>(in.jagged, weighting, i, [&](Index j) {
      sum.add(weighting.weight(query, weighting.key(j), dot(in.q[head], i, in.k[head], j, lanes)), in.v[head],
              j);
    });
    sum.store(out[head], i);
  }
};

template <class Weighting>
struct Backward {
  AttentionInputs in;
  Weighting weighting;
  AttentionGradients gradients;

  SHOAL_HOST_DEVICE Slope slope(Index i, Index j, Index head, Lanes lanes) const {
    return weighting.slope(weighting.query(i, head), weighting.key(j),
                           dot(in.q[head], i, in.k[head], j, lanes),
                           dot(gradients.d_out[head], i, in.v[head], j, lanes));
  }

  SHOAL_HOST_DEVICE void as_query(Index i, Index head, Lanes lanes) const {
    RowSum dq(lanes);
    for_partners<true>(in.jagged, weighting, i, [&](Index j) {
      const float d_dot = slope(i, j, head, lanes).d_dot;
      dq.add(d_dot, in.k[head], j);
      if constexpr (std::is_same_v<Weighting, BiasedSilu>) {
        if (lanes.leader()) {
          const BiasedSilu::Query query = weighting.query(i, head);
          const BiasedSilu::Key key = weighting.key(j);
          weighting.position_sums(i)[weighting.offset(query, key)].add(d_dot);
          weighting.time_sums(i)[BiasedSilu::bucket_of(BiasedSilu::gap(query.time, key.time))].add(d_dot);
        }
      }
    });
    dq.store(gradients.dq[head], i);
  }

  SHOAL_HOST_DEVICE void as_key(Index j, Index head, Lanes lanes) const {
    RowSum dk(lanes);
    RowSum dv(lanes);
    for_partners<false>(in.jagged, weighting, j, [&](Index i) {
      const Slope pair = slope(i, j, head, lanes);
      dk.add(pair.d_dot, in.q[head], i);
      dv.add(pair.weight, gradients.d_out[head], i);
    });
    dk.store(gradients.dk[head], j);
    dv.store(gradients.dv[head], j);
  }

  SHOAL_HOST_DEVICE void operator()(Index row, Lanes lanes) const {
    as_query(row / in.heads, row % in.heads, lanes);
    as_key(row / in.heads, row % in.heads, lanes);
  }
};

}  // namespace

template <class Weighting>
void attend(Device& device, bool tuned, const AttentionInputs& inputs, const Weighting& weighting,
            const Heads& out) {
  const Index rows = inputs.jagged.tokens * inputs.heads;
  if (rows == 0) {
    return;
  }
  if (tuned && !device.is_cuda()) {
    detail::attend_cpu(device, inputs, weighting, out);
    return;
  }
#if SHOAL_HAS_CUTLASS
  if constexpr (std::is_same_v<Weighting, MaskedSilu>) {
    if (tuned && detail::attend_hopper(device, inputs, weighting, out)) {
      return;
    }
  }
#endif
#if SHOAL_HAS_CUDA
  if (tuned && detail::attend_cuda(device, inputs, weighting, out)) {
    return;
  }
#endif
  if constexpr (std::is_same_v<Weighting, CausalSoftmax>) {
    for_rows(device, rows, LogSums{inputs, weighting});
  }
  for_rows(device, rows, Forward<Weighting>{inputs, weighting, out});
}

template <class Weighting>
void attend_backward(Device& device, bool tuned, const AttentionInputs& inputs, const Weighting& weighting,
                     const AttentionGradients& gradients) {
  const Index rows = inputs.jagged.tokens * inputs.heads;
  if (rows == 0) {
    return;
  }
  if (tuned && !device.is_cuda()) {
    detail::attend_backward_cpu(device, inputs, weighting, gradients);
    return;
  }
#if SHOAL_HAS_CUTLASS
  if constexpr (std::is_same_v<Weighting, MaskedSilu>) {
    if (tuned && detail::attend_backward_hopper(device, inputs, weighting, gradients)) {
      return;
    }
  }
#endif
#if SHOAL_HAS_CUDA
  if (tuned && detail::attend_backward_cuda(device, inputs, weighting, gradients)) {
    return;
  }
#endif
  for_rows(device, rows, Backward<Weighting>{inputs, weighting, gradients});
}

template void attend(Device&, bool, const AttentionInputs&, const MaskedSilu&, const Heads&);
template void attend_backward(Device&, bool, const AttentionInputs&, const MaskedSilu&,
                              const AttentionGradients&);
template void attend(Device&, bool, const AttentionInputs&, const BiasedSilu&, const Heads&);
template void attend(Device&, bool, const AttentionInputs&, const CausalSoftmax&, const Heads&);
template void attend_backward(Device&, bool, const AttentionInputs&, const BiasedSilu&,
                              const AttentionGradients&);
template void attend_backward(Device&, bool, const AttentionInputs&, const CausalSoftmax&,
                              const AttentionGradients&);

}  // namespace shoal
