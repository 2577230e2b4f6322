// A product in bf16 whose result goes straight into element-wise work on other matrices, so that the tensor
// cores and the memory are busy at once. Include from *_hopper.cu files only.
//
// A block stays on its multiprocessor and takes tile after tile. One thread copies the operands, two
// warpgroups multiply, and one more runs the epilogue on the tile before, from shared memory. Two blocks that
// lie above each other share their copies of `b`.
#pragma once

#include "shoal/framework/epilogue.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/instructions_hopper.h"
#include "shoal/framework/kernel_cuda.h"

namespace shoal::hopper {

constexpr int kTileRows = 2 * GroupSums::kRows;
constexpr int kTileCols = GroupSums::kCols;
constexpr int kStages = 3;
constexpr int kEpilogueWarps = kGroupThreads / 32;
constexpr int kThreads = 4 * kGroupThreads;

struct ProductMemory {
  struct Stage {
    std::uint16_t a[kTileRows][kBoxCols];
    std::uint16_t b[kTileCols][kBoxCols];
  };

  alignas(1024) Stage stages[kStages];
  alignas(16) std::uint16_t tile[kTileRows][kTileCols + 8];  // The gap spreads a warp's rows over the banks.
  alignas(16) float column_sums[kEpilogueWarps][kTileCols];
  Barrier stage_full[kStages], stage_empty[kStages];
  Barrier half_full[2], half_empty[2];  // Of the tile.
};

// The tiles of one block, in order.
struct TileWalk {
  int rows, cols, depth;
  int across, pairs;

  __device__ int first() const { return static_cast<int>(blockIdx.x / 2); }
  __device__ int next(int pair) const { return pair + static_cast<int>(gridDim.x / 2); }
  __device__ int top(int pair) const {
    return (pair / across * 2 + static_cast<int>(blockIdx.x % 2)) * kTileRows;
  }
  __device__ int left(int pair) const { return pair % across * kTileCols; }
};

template <bool kTransposed>
__device__ void copy_operands(ProductMemory& memory, const TileWalk& walk, const CUtensorMap& a,
                              const CUtensorMap& b) {
  const int my_half = static_cast<int>(blockIdx.x % 2) * kTileCols / 2;
  StageCursor<kStages> at;
  for (int pair = walk.first(); pair < walk.pairs; pair = walk.next(pair)) {
    const int top = walk.top(pair);
    const int left = walk.left(pair);
    for (int k = 0; k < walk.depth; k += kBoxCols, at.advance()) {
      ProductMemory::Stage& stage = memory.stages[at.stage];
      Barrier& full = memory.stage_full[at.stage];
      memory.stage_empty[at.stage].await(at.phase ^ 1);
      full.arrive_expecting(sizeof(stage));
      copy_box(stage.a, a, top, k, full);
      for (int c = my_half; c < my_half + kTileCols / 2; c += kBoxCols) {
        copy_box_to_pair(stage.b[c], b, kTransposed ? left + c : k, kTransposed ? k : left + c, full);
      }
    }
  }
}

__device__ inline void hand_over(const GroupSums& sums, std::uint16_t (*half)[kTileCols + 8]) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned row = threadIdx.x % kGroupThreads / 32 * 16 + lane / 4;
#pragma unroll
  for (int i = 0; i < 128; i += 2) {
    *reinterpret_cast<std::uint32_t*>(&half[row + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2]) =
        pack_bf16(sums.values[i], sums.values[i + 1]);
  }
}

template <bool kTransposed>
__device__ void multiply_halves(ProductMemory& memory, const TileWalk& walk, int half) {
  const auto release = [&](int stage) {
    if (threadIdx.x % kGroupThreads < 2) {
      memory.stage_empty[stage].arrive_in(static_cast<int>(threadIdx.x % 2));
    }
  };
  GroupSums sums;
  StageCursor<kStages> at;
  for (int pair = walk.first(), phase = 0; pair < walk.pairs; pair = walk.next(pair), phase ^= 1) {
    int in_use = 0;
    for (int k = 0; k < walk.depth; k += kBoxCols, at.advance()) {
      const ProductMemory::Stage& stage = memory.stages[at.stage];
      memory.stage_full[at.stage].await(at.phase);
      GroupSums::begin_products();
#pragma unroll
      for (int i = 0; i < kBoxCols; i += GroupSums::kDepth) {
        const auto b_from = [&](int left) {
          return kTransposed ? describe_operand(&stage.b[left][i])
                             : describe_operand(stage.b[left + i], kBoxCols * sizeof(stage.b[0]));
        };
        const std::uint64_t a = describe_operand(&stage.a[half * GroupSums::kRows][i]);
        sums.multiply<0, !kTransposed>(a, b_from(0), k + i > 0);
        sums.multiply<128, !kTransposed>(a, b_from(128), k + i > 0);
      }
      GroupSums::end_products();
      sums.await_products<1>();
      if (k > 0) {
        release(in_use);
      }
      in_use = at.stage;
    }
    sums.await_products<0>();
    release(in_use);
    memory.half_empty[half].await(phase ^ 1);
    hand_over(sums, memory.tile + half * GroupSums::kRows);
    memory.half_full[half].arrive();
  }
}

// A warp takes a row of the tile at a time. Its inputs do not depend on the product, so it asks for them some
// rows ahead, across the ends of tiles too.
template <class Epilogue>
class EpilogueWarp {
 public:
  __device__ EpilogueWarp(ProductMemory& memory, const TileWalk& walk, const Epilogue& epilogue)
      : memory_(memory), walk_(walk), epilogue_(epilogue) {}

  __device__ void run(const Tensor& runs) {
    Place here = start_of(walk_.first());
#pragma unroll
    for (int step = 0; step < kAhead; ++step) {
      fetch(here.row + step * kEpilogueWarps, here.column, ring_[step]);
    }
    for (int pair = walk_.first(), phase = 0; pair < walk_.pairs; pair = walk_.next(pair), phase ^= 1) {
      const Place next = start_of(walk_.next(pair));
      // Not for each row: a warp's loads return in order, so this one would wait for all that were asked
      // ahead.
      const Pack bias = here.column < walk_.cols ? bias_of(epilogue_, here.column) : Pack();
      Pack sums;
#pragma unroll 1
      for (int first = 0; first < kSteps; first += kAhead) {
        const int half = first / kHalfSteps;
        if (first % kHalfSteps == 0) {
          memory_.half_full[half].await(phase);
        }
        const bool wraps = first + kAhead == kSteps;
        const Place ahead = wraps ? next : Place{here.row + (first + kAhead) * kEpilogueWarps, here.column};
#pragma unroll
        for (int i = 0; i < kAhead; ++i) {
          sums = sums + finish_row(here, first + i, bias, ring_[i]);
          fetch(ahead.row + i * kEpilogueWarps, ahead.column, ring_[i]);
        }
        if ((first + kAhead) % kHalfSteps == 0) {
          memory_.half_empty[half].arrive();
        }
      }
      if constexpr (Epilogue::kSumsColumns) {
        store_column_sums(sums, pair, runs);
      }
      here = next;
    }
  }

 private:
  static constexpr int kSteps = kTileRows / kEpilogueWarps;
  static constexpr int kHalfSteps = kSteps / 2;
  static constexpr int kAhead = Epilogue::kInputs <= 2 ? 8 : 4;
  using Fetched = Bf16x8[Epilogue::kInputs];

  struct Place {
    int row, column;
  };

  __device__ static int warp() { return static_cast<int>(threadIdx.x / 32); }
  __device__ static int within() { return static_cast<int>(threadIdx.x % 32) * Pack::kSize; }

  // Past the last pair, it lies below the matrix.
  __device__ Place start_of(int pair) const {
    return {walk_.top(pair) + warp(), walk_.left(pair) + within()};
  }
  __device__ bool is_inside(int r, int c) const { return r < walk_.rows && c < walk_.cols; }

  __device__ void fetch(int r, int c, Fetched& fetched) const {
#pragma unroll
    for (int i = 0; i < Epilogue::kInputs; ++i) {
      const Tensor& input = epilogue_.inputs[i];
      fetched[i] =
          is_inside(r, c) && input.present() ? Bf16x8::load(input.row<std::uint16_t>(r) + c) : Bf16x8{};
    }
  }

  __device__ Pack finish_row(const Place& start, int step, const Pack& bias, const Fetched& fetched) const {
    const int r = start.row + step * kEpilogueWarps;
    if (!is_inside(r, start.column)) {
      return {};
    }
    const Pack product = widen(Bf16x8::load(&memory_.tile[warp() + step * kEpilogueWarps][within()]));
    return epilogue_(
        product + bias, [&](int input) { return widen(fetched[input]); },
        [&](const Tensor& output, const Pack& pack) {
          narrow(pack).store(output.row<std::uint16_t>(r) + start.column);
        });
  }

  __device__ void store_column_sums(const Pack& sums, int pair, const Tensor& runs) {
    store(Tensor{memory_.column_sums, kEpilogueWarps, kTileCols, kTileCols}, warp(), within(), sums);
    meet_some<32 * kEpilogueWarps>();
    for (int c = static_cast<int>(threadIdx.x); c < kTileCols; c += 32 * kEpilogueWarps) {
      float total = 0;
      for (const auto& of_warp : memory_.column_sums) {
        total += of_warp[c];
      }
      if (is_inside(walk_.top(pair), walk_.left(pair) + c)) {
        runs.row<float>(walk_.top(pair) / kTileRows)[walk_.left(pair) + c] = total;
      }
    }
    meet_some<32 * kEpilogueWarps>();
  }

  ProductMemory& memory_;
  const TileWalk& walk_;
  const Epilogue& epilogue_;
  Fetched ring_[kAhead];
};

template <bool kTransposed, class Epilogue>
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(kThreads, 1)
    fused_product(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                  const __grid_constant__ TileWalk walk, const __grid_constant__ Epilogue epilogue,
                  const __grid_constant__ Tensor runs) {
  extern __shared__ __align__(1024) std::byte product_bytes[];
  auto& memory = *reinterpret_cast<ProductMemory*>(product_bytes);
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < kStages; ++stage) {
      memory.stage_full[stage].start(1);
      memory.stage_empty[stage].start(4);  // Each half in each block.
    }
    for (int half = 0; half < 2; ++half) {
      memory.half_full[half].start(kGroupThreads);
      memory.half_empty[half].start(32 * kEpilogueWarps);
    }
  }
  meet_cluster();
  await_earlier_kernels();
  // Each thread starts with 128 registers.
  const int group = __shfl_sync(~0U, static_cast<int>(threadIdx.x / kGroupThreads), 0);
  if (group == 0) {
    grow_registers<160>();
    EpilogueWarp<Epilogue>(memory, walk, epilogue).run(runs);
  } else if (group < 3) {
    grow_registers<160>();
    multiply_halves<kTransposed>(memory, walk, group - 1);
  } else {
    shrink_registers<32>();
    if (threadIdx.x % kGroupThreads == 0) {
      copy_operands<kTransposed>(memory, walk, a, b);
    }
    __syncwarp();
  }
  // The other block may still be arriving at this one's barriers.
  meet_cluster();
}

// Runs `epilogue` on a b, where b is transposed or not as the template says. Every matrix is aligned and not
// empty, and the gaps after the outputs' rows are written too. If the epilogue sums columns, `runs` gets the
// sums of each kTileRows rows.
template <bool kTransposed, class Epilogue>
void launch_fused_product(Device& device, const Tensor& a, const Tensor& b, const Epilogue& epilogue,
                          const Tensor& runs = {}) {
  static const int multiprocessors = multiprocessor_count();
  TileWalk walk{static_cast<int>(a.rows), static_cast<int>(kTransposed ? b.rows : b.cols),
                static_cast<int>(a.cols)};
  walk.across = static_cast<int>(ceil_div(walk.cols, kTileCols));
  walk.pairs = walk.across * static_cast<int>(ceil_div(walk.rows, 2 * kTileRows));
  const Grid grid{2 * static_cast<unsigned>(smaller(walk.pairs, multiprocessors / 2)), kThreads,
                  sizeof(ProductMemory)};
  launch_kernel<fused_product<kTransposed, Epilogue>>(device, grid, map_of(a, kTileRows), map_of(b, kBoxCols),
                                                      walk, epilogue, runs);
}

}  // namespace shoal::hopper
