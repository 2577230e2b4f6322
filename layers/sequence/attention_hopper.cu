// The STU's attention on Hopper: one sweep forward, and two backward. Each sweep owns the rows that it
// writes, so results repeat bit for bit, at the price of finding the scores twice in backward.
#if SHOAL_HAS_CUTLASS

#include "shoal/layers/sequence/attention_pipeline_hopper.h"

namespace shoal::hopper {
namespace {

// With h = x / 2 and t = tanh(h), silu(x) = h + h t, and its slope is (1 + t + silu(x) (1 - t)) / 2.
// Constant factors are left to the end of a sweep.
struct FastSilu {
  float tanh;
  float value;

  __device__ FastSilu(float alpha, float dot) {
    const float half = 0.5F * alpha * dot;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(half));
    value = fmaf(half, tanh, half);
  }

  __device__ float twice_slope_times(float gradient) const {
    return fmaf(gradient, fmaf(-value, tanh, value) + tanh, gradient);
  }
};

__device__ float scale_of_slopes(const MaskedSilu& weighting) {
  return 0.5F * weighting.alpha * weighting.inverse_length;
}

// Owns q, and streams k and v.
template <int kHeadWidth>
struct OutputSweep {
  static constexpr bool kOwnsQueries = true;
  static constexpr bool kOwnsInRegisters = true;
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kTileRows = 128;
  static constexpr int kOwnTiles = 1;
  static constexpr int kStages = 3;
  using Stage = BoxedTile<kTileRows, kWidth>[2];

  RowsInRegisters<kWidth> q;
  TileSums<kTileRows> dots;
  RowsInRegisters<kTileRows> weights;
  TileSums<kWidth> out;

  __device__ void start(const BoxedTile<kOwnRows, kWidth> (&own)[kOwnTiles], int top) {
    q = own[0].read_rows_from(top);
    q.settle();
    out = {};
  }

  __device__ void score(const Stage& stage) { dots.set_to_dots(q, stage[0]); }
  __device__ void settle_scores() { dots.settle(); }
  __device__ void hide(int i) { dots.values[i] = 0; }

  __device__ void weigh(float alpha) {
#pragma unroll
    for (int i = 0; i < dots.kCount; i += 2) {
      weights.pairs[i / 2] =
          pack_bf16(FastSilu(alpha, dots.values[i]).value, FastSilu(alpha, dots.values[i + 1]).value);
    }
    weights.settle();
  }

  __device__ void gather(const Stage& stage) { out.add_weighted(weights, stage[1]); }
  __device__ void settle_sums() { out.settle(); }

  template <class Result>
  __device__ void store(const MaskedSilu& weighting, const Result& result, int top) const {
    out.store(weighting.inverse_length, result(0), top);
  }
};

// What both backward sweeps find for each pair of a query and a key.
template <int kTileRows>
struct PairGradients {
  TileSums<kTileRows> dots, d_weights;
  RowsInRegisters<kTileRows> weights, d_dots;

  __device__ void settle_scores() {
    dots.settle();
    d_weights.settle();
  }

  __device__ void hide(int i) {
    dots.values[i] = 0;
    d_weights.values[i] = 0;
  }

  __device__ void find_slopes(float alpha) {
#pragma unroll
    for (int i = 0; i < dots.kCount; i += 2) {
      const FastSilu low(alpha, dots.values[i]);
      const FastSilu high(alpha, dots.values[i + 1]);
      weights.pairs[i / 2] = pack_bf16(low.value, high.value);
      d_dots.pairs[i / 2] = pack_bf16(low.twice_slope_times(d_weights.values[i]),
                                      high.twice_slope_times(d_weights.values[i + 1]));
    }
    d_dots.settle();
  }
};

// Owns q and the output's gradient, and streams k and v.
template <int kHeadWidth>
struct QuerySweep : PairGradients<64> {
  static constexpr bool kOwnsQueries = true;
  static constexpr bool kOwnsInRegisters = true;
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kTileRows = 64;
  static constexpr int kOwnTiles = 2;
  static constexpr int kStages = 5;
  using Stage = BoxedTile<kTileRows, kWidth>[2];

  RowsInRegisters<kWidth> q, d_out;
  TileSums<kWidth> dq;

  __device__ void start(const BoxedTile<kOwnRows, kWidth> (&own)[kOwnTiles], int top) {
    q = own[0].read_rows_from(top);
    d_out = own[1].read_rows_from(top);
    q.settle();
    d_out.settle();
    dq = {};
  }

  __device__ void score(const Stage& stage) {
    dots.set_to_dots(q, stage[0]);
    d_weights.set_to_dots(d_out, stage[1]);
  }

  __device__ void weigh(float alpha) { find_slopes(alpha); }
  __device__ void gather(const Stage& stage) { dq.add_weighted(d_dots, stage[0]); }
  __device__ void settle_sums() { dq.settle(); }

  template <class Result>
  __device__ void store(const MaskedSilu& weighting, const Result& result, int top) const {
    dq.store(scale_of_slopes(weighting), result(0), top);
  }
};

// Owns k and v, and streams q and the output's gradient.
template <int kHeadWidth>
struct KeySweep : PairGradients<64> {
  static constexpr bool kOwnsQueries = false;
  static constexpr bool kOwnsInRegisters = false;
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kTileRows = 64;
  static constexpr int kOwnTiles = 2;
  static constexpr int kStages = 5;
  using Own = BoxedTile<kOwnRows, kWidth>;
  using Stage = BoxedTile<kTileRows, kWidth>[2];

  RowsInTile<Own::kBoxBytes> k, v;
  TileSums<kWidth> dk, dv;

  __device__ void start(const Own (&own)[kOwnTiles], int top) {
    k = own[0].rows_from(top);
    v = own[1].rows_from(top);
    dk = {};
    dv = {};
  }

  __device__ void score(const Stage& stage) {
    dots.set_to_dots(k, stage[0]);
    d_weights.set_to_dots(v, stage[1]);
  }

  __device__ void weigh(float alpha) {
    find_slopes(alpha);
    weights.settle();
  }

  __device__ void gather(const Stage& stage) {
    dk.add_weighted(d_dots, stage[0]);
    dv.add_weighted(weights, stage[1]);
  }

  __device__ void settle_sums() {
    dk.settle();
    dv.settle();
  }

  template <class Result>
  __device__ void store(const MaskedSilu& weighting, const Result& result, int top) const {
    dk.store(scale_of_slopes(weighting), result(0), top);
    dv.store(weighting.inverse_length, result(1), top);
  }
};

using Pair = std::array<Heads, 2>;

struct Launcher {
  Device& device;
  const AttentionInputs& in;
  const MaskedSilu& weighting;
  Plan plan;
  int launched = 0;

  // A head that is narrower than the tile is filled up with zeros as it is copied.
  template <class Sweep>
  void launch(const Pair& own, const Pair& streamed, const Pair& results) {
    SweepArguments arguments{.results = {results[0], results[1]},
                             .weighting = weighting,
                             .plan = plan,
                             .taken = &plan.counts->taken[launched++],
                             .heads = static_cast<int>(in.heads)};
    for (int i = 0; i < Sweep::kOwnTiles; ++i) {
      arguments.own[i] = map_of(own[i][0], kOwnRows, in.heads, own[i].pitch);
    }
    for (int i = 0; i < 2; ++i) {
      arguments.streamed[i] = map_of(streamed[i][0], Sweep::kTileRows, in.heads, streamed[i].pitch);
    }
    const Grid grid{static_cast<unsigned>(multiprocessor_count()), kPipelineThreads, sizeof(Pipeline<Sweep>)};
    launch_kernel<sweep_attention<Sweep>>(device, grid, arguments);
  }

  template <template <int> class Sweep>
  void sweep(const Pair& own, const Pair& streamed, const Pair& results) {
    if (larger(in.q.width, in.v.width) <= 64) {
      launch<Sweep<64>>(own, streamed, results);
    } else {
      launch<Sweep<128>>(own, streamed, results);
    }
  }
};

bool covers(std::initializer_list<Heads> all) {
  return is_hopper() && std::ranges::all_of(all, [](const Heads& heads) {
           return heads.tensor.type == DType::bf16 && heads.tensor.aligned() && heads.pitch % 8 == 0 &&
                  heads.width % 8 == 0 && heads.width <= 128;
         });
}

}  // namespace
}  // namespace shoal::hopper

namespace shoal::detail {

bool attend_hopper(Device& device, const AttentionInputs& inputs, const MaskedSilu& weighting,
                   const Heads& out) {
  if (!hopper::covers({inputs.q, inputs.k, inputs.v, out})) {
    return false;
  }
  hopper::Launcher launcher{device, inputs, weighting, hopper::make_plan(device, inputs, std::array{out})};
  launcher.sweep<hopper::OutputSweep>({inputs.q}, {inputs.k, inputs.v}, {out});
  return true;
}

bool attend_backward_hopper(Device& device, const AttentionInputs& inputs, const MaskedSilu& weighting,
                            const AttentionGradients& gradients) {
  const auto& [d_out, dq, dk, dv] = gradients;
  if (!hopper::covers({inputs.q, inputs.k, inputs.v, d_out, dq, dk, dv})) {
    return false;
  }
  hopper::Launcher launcher{device, inputs, weighting,
                            hopper::make_plan(device, inputs, std::array{dq, dk, dv})};
  launcher.sweep<hopper::KeySweep>({inputs.k, inputs.v}, {inputs.q, d_out}, {dk, dv});
  launcher.sweep<hopper::QuerySweep>({inputs.q, d_out}, {inputs.k, inputs.v}, {dq});
  return true;
}

}  // namespace shoal::detail

#endif
