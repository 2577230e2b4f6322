// Runs an operation that normalises each row of its first input, eight columns at a time, and sums columns
// on the way. Include from .cu files only. An operation has
//   inputs, outputs               arrays of tensors of one shape
//   norm                          a ColumnAffine
//   kSums                         0 in forward
//   begin(packs, affine, r, c)    a state; in backward its `g` is the gradient of the normalised row
//   finish(state, packs, affine, n, d_input)
//                                 a pack for each output, and then one for each sum; n is the normalised
//                                 input, and d_input its gradient through the norm
#pragma once

#include "shoal/framework/launch_columns.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/sequence/split_norm_rows.h"
#include "shoal/layers/sequence/stu_rows.h"

namespace shoal {

struct AffinePacks {
  Pack weight, bias;

  SHOAL_HOST_DEVICE Pack operator()(const Pack& normalized) const { return normalized * weight + bias; }
};

// Each has a number for every column, or one for all.
struct ColumnAffine {
  Tensor weight, bias;

  SHOAL_HOST_DEVICE AffinePacks at(Index c) const {
    if (weight.cols == 1) {
      return {weight(0, 0), bias(0, 0)};
    }
    return {load(weight, 0, c), load(bias, 0, c)};
  }
};

namespace detail {

template <class Operation>
constexpr std::size_t kInputsOf = std::tuple_size_v<decltype(Operation::inputs)>;
template <class Operation>
constexpr std::size_t kOutputsOf = std::tuple_size_v<decltype(Operation::outputs)>;

struct alignas(16) RowNorm {
  Moments moments;
  float mean_g, mean_gn;

  template <class Operation, class State, class Packs>
  SHOAL_HOST_DEVICE auto finish(const Operation& operation, const State& state, const Packs& packs,
                                const AffinePacks& affine) const {
    const Pack n = moments.normalize(packs[0]);
    Pack d_input;
    if constexpr (Operation::kSums > 0) {
      d_input = NormSlope{mean_g, mean_gn, moments.inverse_deviation}(state.g, n);
    }
    return operation.finish(state, packs, affine, n, d_input);
  }
};

// For any device, type and layout. Backward takes two sweeps: one by rows for the norm's means, and one by
// packs that also sums the columns.
template <class Operation>
struct PlainSweep {
  Operation operation;
  RowNorm* norms;

  SHOAL_HOST_DEVICE auto packs_at(Index r, Index c) const {
    std::array<Pack, kInputsOf<Operation>> packs;
    for (std::size_t i = 0; i < packs.size(); ++i) {
      packs[i] = load(operation.inputs[i], r, c);
    }
    return packs;
  }

  SHOAL_HOST_DEVICE auto finish(const RowNorm& norm, Index r, Index c) const {
    const auto packs = packs_at(r, c);
    const AffinePacks affine = operation.norm.at(c);
    const auto results = norm.finish(operation, operation.begin(packs, affine, r, c), packs, affine);
    for (std::size_t i = 0; i < kOutputsOf<Operation>; ++i) {
      store(operation.outputs[i], r, c, results[i]);
    }
    return results;
  }

  // The means are over this rank's columns.
  SHOAL_HOST_DEVICE RowNorm with_means(const Moments& moments, Index r, PackLanes lanes) const {
    const Index cols = operation.inputs[0].cols;
    Pack sum_g;
    Pack sum_gn;
    lanes.each(cols, [&](Index c) {
      const auto packs = packs_at(r, c);
      const Pack g = operation.begin(packs, operation.norm.at(c), r, c).g;
      sum_g = sum_g + g.first(cols - c);
      sum_gn = sum_gn + (g * moments.normalize(packs[0])).first(cols - c);
    });
    const float share = 1.0F / static_cast<float>(cols);
    return {moments, share * lanes.total(sum_g), share * lanes.total(sum_gn)};
  }

  SHOAL_HOST_DEVICE auto terms(const RowNorm& norm, Index r, Index c) const {
    const auto results = finish(norm, r, c);
    std::array<Pack, Operation::kSums> sums;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      sums[i] = results[kOutputsOf<Operation> + i];
    }
    return sums;
  }

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Tensor& x = operation.inputs[0];
    const Moments moments = Moments::of(x, r, kNormEpsilon, lanes);
    if constexpr (Operation::kSums == 0) {
      lanes.each(x.cols, [&](Index c) { finish({moments}, r, c); });
    } else if (const RowNorm norm = with_means(moments, r, lanes); lanes.leader()) {
      norms[r] = norm;
    }
  }

  SHOAL_HOST_DEVICE auto operator()(Index r, Index c) const { return terms(norms[r], r, c); }
};

// The same for rows of which other ranks have the rest.
template <class Operation>
struct SplitSweep {
  PlainSweep<Operation> plain;
  SplitNormRows norms;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if constexpr (Operation::kSums == 0) {
      lanes.each(plain.operation.inputs[0].cols, [&](Index c) { plain.finish({norms.moments(r)}, r, c); });
    } else {
      const RowNorm mine = plain.with_means(norms.moments(r), r, lanes);
      norms.offer(r, {mine.mean_g, mine.mean_gn}, lanes);
    }
  }

  SHOAL_HOST_DEVICE auto operator()(Index r, Index c) const {
    const NormSlope slope = norms.slope(r);
    return plain.terms({norms.moments(r), slope.mean_g, slope.mean_gn}, r, c);
  }
};

// For each sum, `count` rows and one to spare.
template <class Operation>
std::array<Tensor, Operation::kSums> make_runs(TensorBuffer& memory, Index count, Index cols) {
  std::array<Tensor, Operation::kSums> runs;
  if constexpr (Operation::kSums > 0) {
    const Tensor all = memory.resize(count_of(runs) * (count + 1), cols);
    for (Index i = 0; i < count_of(runs); ++i) {
      runs[i] = all.slice(i * (count + 1), count);
    }
  }
  return runs;
}

}  // namespace detail
}  // namespace shoal

#ifdef __CUDACC__
#include "shoal/layers/sequence/normalized_sweep_cuda.h"
#endif

namespace shoal {

// Returns, for each sum, a few rows for `add_runs` to finish. They lie in `memory`, each with a row to spare.
template <class Operation>
std::array<Tensor, Operation::kSums> sweep_normalized(Device& device, [[maybe_unused]] bool tuned,
                                                      const Operation& operation, TensorBuffer& memory) {
  const Tensor& x = operation.inputs[0];
#ifdef __CUDACC__
  if (tuned && detail::suits_one_sweep(operation)) {
    const detail::SweepShape shape(x, Operation::kSums > 0);
    const auto runs = detail::make_runs<Operation>(memory, shape.blocks, x.cols);
    launch_kernel<detail::sweep_once<Operation>>(device,
                                                 {static_cast<unsigned>(shape.blocks), detail::kBlockThreads},
                                                 operation, shape.row_threads, runs);
    return runs;
  }
#endif
  const auto runs = detail::make_runs<Operation>(memory, run_count(x.rows), x.cols);
  void* norms = Operation::kSums > 0 ? device.workspace(x.rows * Index{sizeof(detail::RowNorm)}) : nullptr;
  const detail::PlainSweep<Operation> sweep{operation, static_cast<detail::RowNorm*>(norms)};
  for_packed_rows(device, x.rows, sweep);
  if constexpr (Operation::kSums > 0) {
    sum_runs(device, x.rows, sweep, runs);
  }
  return runs;
}

// The same with moments that a `SplitNorm` has measured. Backward calls `share_slopes` between its sweeps.
template <class Operation>
std::array<Tensor, Operation::kSums> sweep_split(Device& device, const Operation& operation,
                                                 const SplitNorm::Rows& norms,
                                                 [[maybe_unused]] const std::function<void()>& share_slopes,
                                                 TensorBuffer& memory) {
  const Tensor& x = operation.inputs[0];
  const auto runs = detail::make_runs<Operation>(memory, run_count(x.rows), x.cols);
  const detail::SplitSweep<Operation> sweep{{operation, nullptr}, {norms}};
  for_packed_rows(device, x.rows, sweep);
  if constexpr (Operation::kSums > 0) {
    share_slopes();
    sum_runs(device, x.rows, sweep, runs);
  }
  return runs;
}

}  // namespace shoal
