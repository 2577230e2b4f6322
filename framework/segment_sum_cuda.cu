// A pyramid of sums. Aligned chunks of the order that lie within one key are summed first, a warp each,
// then aligned runs of such chunks; a key's warp adds up the few pieces that remain.
#include <algorithm>
#include <bit>

#include "shoal/framework/kernel_cuda.h"
#include "shoal/framework/segments.h"
#include "shoal/framework/vector_cuda.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal::detail {
namespace {

constexpr int kChunk = 64;
constexpr int kRun = 64;  // Chunks.
constexpr int kWarps = 4;
constexpr Index kMostBands = 8;  // Of columns, that are summed side by side.

enum class Tier { chunks, runs, keys };

struct Summation {
  Segments::View segments;
  Terms terms;
  Tensor chunk_sums, run_sums;
  GradTensor out;
  int row_lanes;  // Lanes that share a row; the warp takes 32 / row_lanes rows at once.
};

// One lane's share of a sum: kCount columns of every (32 / row_lanes)-th row.
template <class T, int kCount>
struct Share {
  const Summation& job;
  int column, group, groups;
  float total[kCount] = {};

  // Each lane looks up one of 32 terms, and passes it to the lanes that add it.
  __device__ void add_terms(int begin, int end) {
    constexpr int kInFlight = 8;
    const auto* columns = reinterpret_cast<const std::byte*>(job.terms.rows.template row<T>(0) + column);
    const auto row_bytes = static_cast<unsigned>(job.terms.rows.stride * sizeof(T));
    for (int first = begin; first < end; first += 32) {
      const int count = min(32, end - first);
      const unsigned position =
          job.segments.order[first + min(static_cast<int>(threadIdx.x % 32), count - 1)];
      const unsigned source = position / static_cast<unsigned>(job.terms.positions_per_row);
      const float weight = job.terms.weights != nullptr ? job.terms.weights[position] : 1.0F;
      for (int done = 0; done < count; done += kInFlight * groups) {
        Packet<T, kCount> rows[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const unsigned row = __shfl_sync(~0U, source, done + i * groups + group);
          rows[i] =
              Packet<T, kCount>::load(reinterpret_cast<const T*>(columns + std::uint64_t{row} * row_bytes));
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          const int term = done + i * groups + group;
          const float shared_weight = __shfl_sync(~0U, weight, term);
          const float factor = term < count ? shared_weight : 0;  // The others repeat a row of this sum.
#pragma unroll
          for (int c = 0; c < kCount; ++c) {
            total[c] += factor * rows[i][c];
          }
        }
      }
    }
  }

  __device__ void add_sums(const Tensor& sums, int begin, int end) {
    constexpr int kPiece = kCount < 4 ? kCount : 4;
#pragma unroll 2
    for (int r = begin + group; r < end; r += groups) {
#pragma unroll
      for (int left = 0; left < kCount; left += kPiece) {
        const auto piece = Packet<float, kPiece>::load(sums.row<float>(r) + column + left);
#pragma unroll
        for (int c = 0; c < kPiece; ++c) {
          total[left + c] += piece[c];
        }
      }
    }
  }

  __device__ void add_key(Segments::Range range) {
    const int first_chunk = (range.begin + kChunk - 1) / kChunk;
    const int end_chunk = range.end / kChunk;
    if (first_chunk >= end_chunk) {
      add_terms(range.begin, range.end);
      return;
    }
    add_terms(range.begin, first_chunk * kChunk);
    add_terms(end_chunk * kChunk, range.end);
    const int first_run = (first_chunk + kRun - 1) / kRun;
    const int end_run = end_chunk / kRun;
    if (first_run >= end_run) {
      add_sums(job.chunk_sums, first_chunk, end_chunk);
      return;
    }
    add_sums(job.chunk_sums, first_chunk, first_run * kRun);
    add_sums(job.run_sums, first_run, end_run);
    add_sums(job.chunk_sums, end_run * kRun, end_chunk);
  }
};

template <int kCount>
__device__ void put_sums(const float (&sums)[kCount], float* to, int count, bool accumulate) {
  float values[8] = {};
  if (accumulate) {
    load_floats(to, count, values);
  }
#pragma unroll
  for (int c = 0; c < kCount; ++c) {
    values[c] += sums[c];
  }
  store_floats(to, count, values);
}

template <Tier kTier, class T, int kCount>
__global__ void __launch_bounds__(32 * kWarps) sum_tier(const __grid_constant__ Summation job, int units) {
  await_earlier_kernels();
  const int unit = blockIdx.x * kWarps + threadIdx.x / 32;
  if (unit >= units) {
    return;
  }
  Segments::Range range{};
  if constexpr (kTier == Tier::keys) {
    range = job.segments.ranges[unit];
    if (range.begin == range.end && job.out.accumulate) {
      return;
    }
  } else {
    constexpr int kSpan = kTier == Tier::chunks ? kChunk : kChunk * kRun;
    const std::int32_t* keys = job.segments.sorted_keys + unit * kSpan;
    if (keys[0] == kNone || keys[0] != keys[kSpan - 1]) {
      return;
    }
  }
  const GradTensor out =
      kTier == Tier::keys ? job.out : GradTensor{kTier == Tier::runs ? job.run_sums : job.chunk_sums};
  const int lane = threadIdx.x % 32;
  const int width = static_cast<int>(job.terms.rows.cols);
  const int band = job.row_lanes * kCount;
  for (int left = blockIdx.y * band; left < width; left += gridDim.y * band) {
    // A lane beyond the row still takes part in the exchanges, and repeats the first columns.
    const int column = left + lane % job.row_lanes * kCount;
    Share<T, kCount> share{job, column < width ? column : left, lane / job.row_lanes, 32 / job.row_lanes};
    if constexpr (kTier == Tier::chunks) {
      share.add_terms(unit * kChunk, (unit + 1) * kChunk);
    } else if constexpr (kTier == Tier::runs) {
      share.add_sums(job.chunk_sums, unit * kRun, (unit + 1) * kRun);
    } else {
      share.add_key(range);
    }
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      share.total[c] = sum_lanes(share.total[c], job.row_lanes, 32);
    }
    if (share.group == 0 && column < width) {
      put_sums(share.total, out.tensor.row<float>(unit) + column, min(kCount, width - column),
               out.accumulate);
    }
  }
}

template <Tier kTier, class T, int kCount>
void launch_tier(Device& device, const Summation& job, Index units) {
  if (units > 0) {
    const Index bands = std::min<Index>(ceil_div(job.terms.rows.cols, job.row_lanes * kCount), kMostBands);
    launch_kernel<sum_tier<kTier, T, kCount>>(device, {dim3(ceil_div(units, kWarps), bands), 32 * kWarps},
                                              job, units);
  }
}

template <class T, int kCount>
void launch(Device& device, Summation job) {
  const auto packets = static_cast<unsigned>(ceil_div(job.terms.rows.cols, kCount));
  job.row_lanes = static_cast<int>(std::min(32U, std::bit_ceil(packets)));
  launch_tier<Tier::chunks, T, kCount>(device, job, job.chunk_sums.rows);
  launch_tier<Tier::runs, T, kCount>(device, job, job.run_sums.rows);
  launch_tier<Tier::keys, T, kCount>(device, job, job.segments.key_bound);
}

}  // namespace

void segment_sum_cuda(Device& device, const Segments::View& segments, const Terms& terms,
                      const GradTensor& out) {
  const Index chunks = segments.positions / kChunk;
  const Tensor sums = workspace_tensor(device, chunks + chunks / kRun, terms.rows.cols);
  const Summation job{segments, terms, sums.slice(0, chunks), sums.slice(chunks, chunks / kRun), out};
  const bool bf16 = terms.rows.type == DType::bf16;
  if (terms.rows.aligned()) {
    bf16 ? launch<std::uint16_t, 8>(device, job) : launch<float, 4>(device, job);
  } else {
    bf16 ? launch<std::uint16_t, 1>(device, job) : launch<float, 1>(device, job);
  }
}

}  // namespace shoal::detail
