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
#include "shoal/layers/dense/row_norms.h"

namespace shoal {

constexpr float kNormEpsilon = 1e-6F;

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

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Tensor& x = operation.inputs[0];
    const Moments moments = Moments::of(x, r, kNormEpsilon, lanes);
    if constexpr (Operation::kSums == 0) {
      lanes.each(x.cols, [&](Index c) { finish({moments}, r, c); });
    } else {
      Pack sum_g;
      Pack sum_gn;
      lanes.each(x.cols, [&](Index c) {
        const auto packs = packs_at(r, c);
        const Pack g = operation.begin(packs, operation.norm.at(c), r, c).g;
        sum_g = sum_g + g.first(x.cols - c);
        sum_gn = sum_gn + (g * moments.normalize(packs[0])).first(x.cols - c);
      });
      const float share = 1.0F / static_cast<float>(x.cols);
      const RowNorm norm{moments, share * lanes.total(sum_g), share * lanes.total(sum_gn)};
      if (lanes.leader()) {
        norms[r] = norm;
      }
    }
  }

  SHOAL_HOST_DEVICE auto operator()(Index r, Index c) const {
    const auto results = finish(norms[r], r, c);
    std::array<Pack, Operation::kSums> terms;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      terms[i] = results[kOutputsOf<Operation> + i];
    }
    return terms;
  }
};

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
  const auto make_runs = [&](Index count) {
    std::array<Tensor, Operation::kSums> runs;
    if constexpr (Operation::kSums > 0) {
      const Tensor all = memory.resize(count_of(runs) * (count + 1), x.cols);
      for (Index i = 0; i < count_of(runs); ++i) {
        runs[i] = all.slice(i * (count + 1), count);
      }
    }
    return runs;
  };
#ifdef __CUDACC__
  if (tuned && detail::suits_one_sweep(operation)) {
    const detail::SweepShape shape(x, Operation::kSums > 0);
    const auto runs = make_runs(shape.blocks);
    launch_kernel<detail::sweep_once<Operation>>(device,
                                                 {static_cast<unsigned>(shape.blocks), detail::kBlockThreads},
                                                 operation, shape.row_threads, runs);
    return runs;
  }
#endif
  const auto runs = make_runs(run_count(x.rows));
  void* norms = Operation::kSums > 0 ? device.workspace(x.rows * Index{sizeof(detail::RowNorm)}) : nullptr;
  const detail::PlainSweep<Operation> sweep{operation, static_cast<detail::RowNorm*>(norms)};
  for_packed_rows(device, x.rows, sweep);
  if constexpr (Operation::kSums > 0) {
    sum_runs(device, x.rows, sweep, runs);
  }
  return runs;
}

}  // namespace shoal
