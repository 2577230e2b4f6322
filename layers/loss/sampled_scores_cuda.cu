// A warp takes a token, and holds 32 of its items' rows in registers at a time. Tensor cores use each row
// twice, for its logit and for the query's gradient, and the softmax is rescaled as it goes. Rows are
// loaded straight into operands: the order of the columns does not matter to a dot product.
#include "shoal/framework/kernel_cuda.h"
#include "shoal/framework/tiles_cuda.h"
#include "shoal/layers/loss/sampled_scores.h"

namespace shoal::detail {
namespace {

using tiles::lane;
using tiles::multiply_add;

constexpr int kWarps = 4;
constexpr int kBand = 32;  // Columns that the four lanes of a row load at once.

// Lane 4 g + t holds elements 2 t and 2 t + 1 of row g of an 8 x 8 matrix.
__device__ std::uint32_t transpose(std::uint32_t pair) {
  std::uint32_t result;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
  return result;
}

template <class T>
__device__ T of_own_quarter(T a, T b, T c, T d) {
  return lane() % 4 < 2 ? (lane() % 2 == 0 ? a : b) : (lane() % 2 == 0 ? c : d);
}

// A lane's quarter of a row.
template <int kBands>
struct Row {
  Bf16x8 bands[kBands];

  __device__ static int column(int band) { return band * kBand + lane() % 4 * 8; }

  // A lane beyond the row repeats its first columns, and kNone reads row 0: branches cost more than masks.
  __device__ static Row load(const Tensor& rows, int row) {
    const std::uint16_t* start =
        rows.row<std::uint16_t>(0) +
        std::uint64_t{static_cast<unsigned>(max(row, 0))} * static_cast<unsigned>(rows.stride);
    Row part;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      part.bands[band] =
          Bf16x8::load(start + (column(band) < static_cast<int>(rows.cols) ? column(band) : 0));
    }
    return part;
  }

  __device__ void clear_gap(int width) {
#pragma unroll
    for (int i = 0; i < 4 * kBands; ++i) {
      const int live = width - column(i / 4) - i % 4 * 2;
      bands[i / 4].pairs[i % 4] &= live >= 2 ? ~0U : live == 1 ? 0xffffU : 0;
    }
  }
};

// The dots of the query with the rows that this lane's group of four has loaded.
template <int kBands>
__device__ float2 dots(const Row<kBands>& query, const Row<kBands>& low, const Row<kBands>& high) {
  float sums[4] = {};
#pragma unroll
  for (int step = 0; step < 2 * kBands; ++step) {
    const int i = step % 2 * 2;
    const std::uint32_t* a = low.bands[step / 2].pairs + i;
    const std::uint32_t* b = high.bands[step / 2].pairs + i;
    multiply_add(sums, {a[0], b[0], a[1], b[1]}, query.bands[step / 2].pairs[i],
                 query.bands[step / 2].pairs[i + 1]);
  }
  return {sums[0], sums[2]};
}

// The weighted sum of all rows so far.
template <int kBands>
struct WeightedRows {
  float sums[2 * kBands][4] = {};

  __device__ void scale(float factor) {
#pragma unroll
    for (auto& step : sums) {
      step[0] *= factor;
      step[2] *= factor;
    }
  }

  __device__ void add(const Row<kBands>& low, float low_weight, const Row<kBands>& high, float high_weight) {
    const std::uint32_t low_weights = transpose(pack_bf16(low_weight, low_weight));
    const std::uint32_t high_weights = transpose(pack_bf16(high_weight, high_weight));
#pragma unroll
    for (int step = 0; step < 2 * kBands; ++step) {
      const std::uint32_t* a = low.bands[step / 2].pairs + step % 2 * 2;
      const std::uint32_t* b = high.bands[step / 2].pairs + step % 2 * 2;
      multiply_add(sums[step], {transpose(a[0]), transpose(a[1]), transpose(b[0]), transpose(b[1])},
                   low_weights, high_weights);
    }
  }

  // Each lane answers for one column of each band.
  __device__ static int column(int band) {
    return band * kBand + lane() / 8 * 8 + lane() % 4 * 2 + lane() / 4 % 2;
  }

  __device__ float at(int band) const {
    return of_own_quarter(sums[2 * band][0], sums[2 * band][2], sums[2 * band + 1][0], sums[2 * band + 1][2]);
  }
};

template <int kBands>
__global__ void __launch_bounds__(32 * kWarps, kBands == 2 ? 5 : 1)
    score_tokens(const __grid_constant__ SampledScores job) {
  await_earlier_kernels();
  const int t = blockIdx.x * kWarps + threadIdx.x / 32;
  if (t >= job.queries.rows) {
    return;
  }
  const int negatives = job.choices - 1;
  const int width = static_cast<int>(job.queries.cols);
  const std::int32_t* choice = job.choices_of + Index{t} * job.choices + 1;
  float* slopes = job.slopes + Index{t} * job.choices + 1;
  const int own = lane() % 4 * 8 + lane() / 4;  // Of each 32 negatives, the one whose slope this lane writes.
  const int target_row = choice[-1];
  int next_row = lane() < negatives ? choice[lane()] : kNone;

  auto query = Row<kBands>::load(job.queries, t);
  query.clear_gap(width);
  const auto target = Row<kBands>::load(job.items, target_row);
  const float target_logit = job.inverse_temperature * dots(query, target, target).x;

  float top = target_logit;
  float sum = 0;  // Of the weights of this group's rows.
  WeightedRows<kBands> weighted;
  for (int first = 0; first < negatives; first += 32) {
    Row<kBands> rows[4];
    float logits[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = __shfl_sync(~0U, next_row, 8 * i + lane() / 4);
      rows[i] = Row<kBands>::load(job.items, row);
      logits[i] = row == kNone ? -INFINITY : 0;
    }
    next_row = first + 32 + lane() < negatives ? choice[first + 32 + lane()] : kNone;
    float new_top = top;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float2 pair = dots(query, rows[i], rows[i + 1]);
      logits[i] += job.inverse_temperature * pair.x;
      logits[i + 1] += job.inverse_temperature * pair.y;
      new_top = fmaxf(new_top, fmaxf(logits[i], logits[i + 1]));
    }
    if (first + own < negatives) {
      slopes[first + own] = of_own_quarter(logits[0], logits[1], logits[2], logits[3]);
    }
    for (int distance = 4; distance < 32; distance *= 2) {
      new_top = fmaxf(new_top, __shfl_xor_sync(~0U, new_top, distance));
    }
    const float shrink = __expf(top - new_top);
    top = new_top;
    sum *= shrink;
    weighted.scale(shrink);
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const float low = __expf(logits[i] - top);
      const float high = __expf(logits[i + 1] - top);
      sum += low + high;
      weighted.add(rows[i], low, rows[i + 1], high);
    }
  }

  sum = sum_lanes(sum, 4, 32);
  const float total = sum + __expf(target_logit - top);
  const float share = target_row == kNone ? 0 : job.facts->inverse_tokens;
  const float scale = share * job.inverse_temperature / total;
  float gradients[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    const int c = weighted.column(band);
    const bool live = c < width && target_row != kNone;
    gradients[band] =
        live ? scale * (weighted.at(band) - sum * from_bf16(job.items.row<std::uint16_t>(target_row)[c])) : 0;
  }
  for (int first = own; first < negatives; first += 4 * 32) {
    float logits[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      logits[i] = first + 32 * i < negatives ? slopes[first + 32 * i] : 0;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (first + 32 * i < negatives) {
        slopes[first + 32 * i] = scale * __expf(logits[i] - top);
      }
    }
  }
  if (lane() == 0) {
    slopes[-1] = -scale * sum;
    job.losses[t] = share * (__logf(total) + (top - target_logit));
  }
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    if (weighted.column(band) < width) {
      job.d_queries.put(t, weighted.column(band), gradients[band]);
    }
  }
}

}  // namespace

bool score_samples_cuda(Device& device, const SampledScores& scores) {
  const Index width = scores.queries.cols;
  if (scores.queries.type != DType::bf16 || width > 256) {
    return false;
  }
  const Grid grid{dim3(ceil_div(scores.queries.rows, kWarps)), 32 * kWarps};
  if (width <= 64) {
    launch_kernel<score_tokens<2>>(device, grid, scores);
  } else if (width <= 128) {
    launch_kernel<score_tokens<4>>(device, grid, scores);
  } else {
    launch_kernel<score_tokens<8>>(device, grid, scores);
  }
  return true;
}

}  // namespace shoal::detail
