// A warp takes a token. Eight lanes share an item's row, so the warp has 32 rows in registers at a time,
// and uses each for both its logit and the query's gradient: the softmax is rescaled as it goes.
#include "shoal/framework/cuda_support.h"
#include "shoal/framework/vector_cuda.h"
#include "shoal/layers/loss/sampled_scores.h"

namespace shoal::detail {
namespace {

constexpr int kWarps = 4;
constexpr int kRowLanes = 8;

// Lane i of a group gets the group's total of values[i], in 7 exchanges where 8 separate sums take 24.
__device__ float transpose_sum(float (&values)[kRowLanes], int lane) {
#pragma unroll
  for (int half = kRowLanes / 2; half > 0; half /= 2) {
    const bool upper = (lane & half) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const float kept = upper ? values[i + half] : values[i];
      values[i] = kept + __shfl_xor_sync(~0U, upper ? values[i] : values[i + half], half);
    }
  }
  return values[0];
}

__device__ float warp_max(float value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

// A lane's columns of a row: kPackets packets, 64 columns apart.
template <int kPackets>
struct RowPart {
  static constexpr int kSize = 8 * kPackets;

  Bf16x8 packets[kPackets];

  __device__ static int column(int lane, int i) { return i / 8 * 64 + lane % kRowLanes * 8 + i % 8; }

  // Row -1 reads as zeros.
  __device__ static RowPart load(const Tensor& rows, int row, int lane) {
    RowPart part{};
#pragma unroll
    for (int p = 0; p < kPackets; ++p) {
      if (row >= 0 && column(lane, 8 * p) < rows.cols) {
        part.packets[p] = Bf16x8::load(rows.row<std::uint16_t>(row) + column(lane, 8 * p));
      }
    }
    return part;
  }

  __device__ float operator[](int i) const { return packets[i / 8][i % 8]; }

  __device__ float dot(const float (&query)[kSize]) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      sum += query[i] * (*this)[i];
    }
    return sum;
  }
};

template <int kPackets>
__global__ void __launch_bounds__(32 * kWarps) score_tokens(const __grid_constant__ SampledScores job) {
  using Part = RowPart<kPackets>;
  const Index t = Index{blockIdx.x} * kWarps + threadIdx.x / 32;
  if (t >= job.queries.rows) {
    return;
  }
  const int lane = threadIdx.x % 32;
  const int width = static_cast<int>(job.queries.cols);
  const std::int32_t* choice = job.choices_of + t * job.choices;
  float* slopes = job.slopes + t * job.choices;
  const int target_row = choice[0];
  int next_row = 1 + lane < job.choices ? choice[1 + lane] : kNone;

  const Part raw_query = Part::load(job.queries, static_cast<int>(t), lane);
  float query[Part::kSize];
#pragma unroll
  for (int i = 0; i < Part::kSize; ++i) {
    query[i] = Part::column(lane, i) < width ? raw_query[i] * job.inverse_temperature : 0;
  }
  const Part target = Part::load(job.items, target_row, lane);
  const float target_logit = sum_lanes(target.dot(query), 1, kRowLanes);

  // Over the negatives so far: this lane's part of the sum of weights, and its group's of the weighted rows.
  float top = target_logit;
  float sum = 0;
  float weighted[Part::kSize] = {};
  for (int first = 1; first < job.choices; first += 32) {
    const int row = next_row;
    next_row = first + 32 + lane < job.choices ? choice[first + 32 + lane] : kNone;
    Part rows[kRowLanes];
#pragma unroll
    for (int i = 0; i < kRowLanes; ++i) {
      rows[i] = Part::load(job.items, __shfl_sync(~0U, row, i, kRowLanes), lane);
    }
    float dots[kRowLanes];
#pragma unroll
    for (int i = 0; i < kRowLanes; ++i) {
      dots[i] = rows[i].dot(query);
    }
    const float dot = transpose_sum(dots, lane);
    const float logit = row == kNone ? -INFINITY : dot;
    if (first + lane < job.choices) {
      slopes[first + lane] = logit;
    }
    const float new_top = fmaxf(top, warp_max(logit));
    const float shrink = __expf(top - new_top);
    const float weight = __expf(logit - new_top);
    top = new_top;
    sum = sum * shrink + weight;
#pragma unroll
    for (int c = 0; c < Part::kSize; ++c) {
      weighted[c] *= shrink;
    }
#pragma unroll
    for (int i = 0; i < kRowLanes; ++i) {
      const float row_weight = __shfl_sync(~0U, weight, i, kRowLanes);
#pragma unroll
      for (int c = 0; c < Part::kSize; ++c) {
        weighted[c] += row_weight * rows[i][c];
      }
    }
  }

  const float negatives = sum_lanes(sum, 1, 32);
  const float total = negatives + __expf(target_logit - top);
  const float share = target_row == kNone ? 0 : job.facts->inverse_tokens;
  const float scale = share * job.inverse_temperature / total;
  for (int r = 1 + lane; r < job.choices; r += 32) {
    slopes[r] = scale * __expf(slopes[r] - top);
  }
  if (lane == 0) {
    slopes[0] = -scale * negatives;
    job.losses[t] = share * (__logf(total) + (top - target_logit));
  }
#pragma unroll
  for (int c = 0; c < Part::kSize; ++c) {
    const float gradient = scale * (sum_lanes(weighted[c], kRowLanes, 32) - negatives * target[c]);
    if (lane / kRowLanes == c % 4 && Part::column(lane, c) < width) {
      job.d_queries.put(t, Part::column(lane, c), gradient);
    }
  }
}

}  // namespace

bool score_samples_cuda(Device& device, const SampledScores& scores) {
  const Index width = scores.queries.cols;
  if (scores.queries.type != DType::bf16 || width > 256) {
    return false;
  }
  const auto kernel = width <= 64 ? score_tokens<1> : width <= 128 ? score_tokens<2> : score_tokens<4>;
  kernel<<<ceil_div(scores.queries.rows, kWarps), 32 * kWarps, 0, stream_of(device)>>>(scores);
  check_launch();
  return true;
}

}  // namespace shoal::detail
