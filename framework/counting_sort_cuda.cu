// A stable counting sort in three short kernels, where a radix sort would take eight and mostly wait.
#include <cub/block/block_scan.cuh>

#include "shoal/framework/kernel_cuda.h"
#include "shoal/framework/segments.h"

namespace shoal::detail {
namespace {

constexpr int kWarps = 16;
constexpr int kTile = 32 * kWarps;  // Positions, and the threads of every block.

struct Sorting {
  const std::int32_t* keys;
  int count, tiles, bins;     // The last bin is kNone's.
  std::int32_t* tile_counts;  // [tiles, bins]; later, the counts of all earlier tiles.
  std::int32_t* totals;       // [bins]
  std::int32_t* earlier_kin;  // [count]: the earlier positions of the same tile and bin.
  SortedKeys out;

  __device__ int bin_of(std::int32_t key) const { return key == kNone ? bins - 1 : key; }
};

__global__ void __launch_bounds__(kTile) count_tiles(const __grid_constant__ Sorting job) {
  await_earlier_kernels();
  extern __shared__ std::int32_t seen[];
  for (int bin = threadIdx.x; bin < job.bins; bin += kTile) {
    seen[bin] = 0;
  }
  const int position = blockIdx.x * kTile + threadIdx.x;
  const bool is_real = position < job.count;
  const int mine = is_real ? job.bin_of(job.keys[position]) : job.bins;
  const unsigned kin = __match_any_sync(~0U, mine);
  const int in_earlier_lanes = __popc(kin & ((1U << threadIdx.x % 32) - 1));
  int in_earlier_warps = 0;
  for (int warp = 0; warp < kWarps; ++warp) {
    __syncthreads();
    if (warp == threadIdx.x / 32 && is_real && in_earlier_lanes == 0) {
      in_earlier_warps = seen[mine];
      seen[mine] = in_earlier_warps + __popc(kin);
    }
  }
  in_earlier_warps = __shfl_sync(~0U, in_earlier_warps, __ffs(kin) - 1);
  if (is_real) {
    job.earlier_kin[position] = in_earlier_warps + in_earlier_lanes;
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < job.bins; bin += kTile) {
    job.tile_counts[blockIdx.x * job.bins + bin] = seen[bin];
  }
}

// A lane takes a bin, and a warp a run of tiles.
__global__ void __launch_bounds__(kTile) add_up_tiles(const __grid_constant__ Sorting job) {
  await_earlier_kernels();
  __shared__ std::int32_t run_sums[kWarps][32];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int bin = blockIdx.x * 32 + lane;
  const int run = (job.tiles + kWarps - 1) / kWarps;
  const int end = bin < job.bins ? min(job.tiles, (warp + 1) * run) : 0;
  int sum = 0;
#pragma unroll 8
  for (int tile = warp * run; tile < end; ++tile) {
    sum += job.tile_counts[tile * job.bins + bin];
  }
  run_sums[warp][lane] = sum;
  __syncthreads();
  sum = 0;
  for (int earlier = 0; earlier < warp; ++earlier) {
    sum += run_sums[earlier][lane];
  }
  for (int tile = warp * run; tile < end; ++tile) {
    std::int32_t& counter = job.tile_counts[tile * job.bins + bin];
    const int own = counter;
    counter = sum;
    sum += own;
  }
  if (warp == kWarps - 1 && bin < job.bins) {
    job.totals[bin] = sum;
  }
}

// Every block finds where the bins begin, which is quicker than another kernel.
__global__ void __launch_bounds__(kTile) place_positions(const __grid_constant__ Sorting job) {
  await_earlier_kernels();
  using Scan = cub::BlockScan<int, kTile>;
  __shared__ Scan::TempStorage room;
  extern __shared__ std::int32_t begins[];
  const int run = (job.bins + kTile - 1) / kTile;
  const int first = threadIdx.x * run;
  const int end = min(job.bins, first + run);
  int sum = 0;
  for (int bin = first; bin < end; ++bin) {
    begins[bin] = sum;
    sum += job.totals[bin];
  }
  Scan(room).ExclusiveSum(sum, sum);
  for (int bin = first; bin < end; ++bin) {
    begins[bin] += sum;
  }
  __syncthreads();
  const int position = blockIdx.x * kTile + threadIdx.x;
  if (position < job.count) {
    const std::int32_t key = job.keys[position];
    const int bin = job.bin_of(key);
    const int place = begins[bin] + job.tile_counts[blockIdx.x * job.bins + bin] + job.earlier_kin[position];
    job.out.order[place] = position;
    job.out.keys[place] = key;
  }
  for (int key = position; key < job.bins - 1; key += job.tiles * kTile) {
    job.out.ranges[key] = {begins[key], begins[key + 1]};
  }
}

}  // namespace

bool counting_sort_suits(Index count, Index key_bound) {
  constexpr Index kMostKeys = 8192;  // Their counters are in shared memory.
  constexpr Index kMostTiles = 256;
  constexpr Index kMostCounters = Index{1} << 20;
  const Index tiles = ceil_div(count, kTile);
  return key_bound <= kMostKeys && tiles <= kMostTiles && tiles * key_bound <= kMostCounters;
}

void counting_sort_cuda(Device& device, const std::int32_t* keys, Index count, Index key_bound,
                        const SortedKeys& out) {
  const auto tiles = static_cast<int>(ceil_div(count, kTile));
  const auto bins = static_cast<int>(key_bound + 1);
  const Index counters = Index{tiles + 1} * bins;
  auto* room = static_cast<std::int32_t*>(device.workspace((counters + count) * Index{sizeof(std::int32_t)}));
  const Sorting job{keys, static_cast<int>(count), tiles, bins, room + bins, room, room + counters, out};
  const Grid of_tiles{dim3(tiles), kTile, bins * sizeof(std::int32_t)};
  launch_kernel<count_tiles>(device, of_tiles, job);
  launch_kernel<add_up_tiles>(device, {dim3(ceil_div(bins, 32)), kTile}, job);
  launch_kernel<place_positions>(device, of_tiles, job);
}

}  // namespace shoal::detail
