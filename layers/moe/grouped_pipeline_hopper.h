// The pipeline of the experts' products on Hopper. Include from *_hopper.cu files only.
//
// A block stays on its multiprocessor and takes tile after tile of 128 x 256. One warpgroup copies, and two
// multiply and finish half a tile each. The copy engine cannot gather, so rows by token are copied by the
// threads of the first group. Those copies complete on the barrier too, and need no proxy fence, which would
// stall every step. Two blocks that lie above each other share their copies of `b`.
//
// A job has
//
//   kGathers             whether the threads copy `a`
//   kADown, kBAcross     see `GroupSums::multiply_all`
//   each_tile(visit)     visits this block's tiles, each with the count of its `steps`, which is not 0
//   copy(tile, ring)     fills a stage for each step
//   Finisher             of a warp: `expect`s a tile, does `some` work in each step, `take`s the tile's sums,
//                        and does the `rest` at the end
#pragma once

#include "shoal/framework/instructions_hopper.h"
#include "shoal/framework/kernel_cuda.h"
#include "shoal/framework/pack.h"

namespace shoal::hopper::grouped {

constexpr int kTileRows = 2 * GroupSums::kRows;
constexpr int kTileCols = GroupSums::kCols;
constexpr int kStages = 4;
constexpr int kThreads = 3 * kGroupThreads;
constexpr int kWarpRows = 16;

__device__ inline int lane() {
  return static_cast<int>(threadIdx.x % 32);
}

// Of the pair.
__device__ inline int own_block() {
  return static_cast<int>(blockIdx.x % 2);
}

// The pairs of blocks take the pairs of tiles in turn.
__device__ inline int first_turn() {
  return static_cast<int>(blockIdx.x / 2);
}

__device__ inline int next_turn(int turn) {
  return turn + static_cast<int>(gridDim.x / 2);
}

// Among those that multiply.
__device__ inline int own_warp() {
  return static_cast<int>(threadIdx.x / 32) - kGroupThreads / 32;
}

struct Stage {
  std::uint16_t a[kTileRows][kBoxCols];
  std::uint16_t b[kTileCols][kBoxCols];
};

// Half of a warp's rows in bf16, as the tensor cores leave them.
struct RoundedRows {
  std::uint32_t pairs[kTileCols / 8];

  __device__ void take(const GroupSums& sums, int half) {
#pragma unroll
    for (int block = 0; block < kTileCols / 8; ++block) {
      pairs[block] = pack_bf16(sums.values[4 * block + 2 * half], sums.values[4 * block + 2 * half + 1]);
    }
  }
};

// The same in shared memory, from where each lane gets eight neighbouring columns.
struct StagedRows {
  static constexpr int kCount = kWarpRows / 2;

  alignas(16) std::uint16_t rows[kCount][kTileCols + 8];  // The gap spreads them over the banks.

  __device__ void take(const RoundedRows& half) {
    const std::uint32_t mine = shared_address(&rows[lane() % 8][lane() / 8 * 8]);
    __syncwarp();
#pragma unroll
    for (int block = 0; block < kTileCols / 8; block += 4) {
      const std::uint32_t* pairs = half.pairs + block;
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(mine + 16 * block),
          "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
          : "memory");
    }
    __syncwarp();
  }

  __device__ Bf16x8 read(unsigned r, unsigned c) const { return Bf16x8::load(&rows[r % kCount][c]); }
};

struct Memory {
  alignas(1024) Stage stages[kStages];
  StagedRows staged[kTileRows / kWarpRows];
  Barrier full[kStages], empty[kStages];
};

// The copying group's side of the stages.
template <bool kGathers>
struct Ring {
  Memory& memory;
  StageCursor<kStages> at;

  // One thread calls boxes(stage, barrier), and if it gathers, all call packets(stage).
  template <class Boxes, class Packets>
  __device__ void fill(const Boxes& boxes, const Packets& packets) {
    Stage& stage = memory.stages[at.stage];
    Barrier& full = memory.full[at.stage];
    memory.empty[at.stage].await(at.phase ^ 1);
    if (threadIdx.x == 0) {
      full.arrive_expecting(kGathers ? sizeof(stage.b) : sizeof(stage));
      boxes(stage, full);
    }
    if constexpr (kGathers) {
      packets(stage);
      full.arrive_after_packets();
    }
    at.advance();
  }
};

// Starts to copy 16 bytes, or to clear them. It takes half the instructions of `copy_packet`.
__device__ inline void copy_or_clear(void* to, const void* from, bool copies) {
  asm volatile(
      "{ .reg .pred clears;\n"
      "setp.eq.b32 clears, %2, 0;\n"
      "cp.async.cg.shared.global [%0], [%1], 16, clears; }" ::"r"(shared_address(to)),
      "l"(from), "r"(int{copies})
      : "memory");
}

// Where the copy engine would put a row's packet.
__device__ inline std::uint16_t* swizzled(std::uint16_t (*box)[kBoxCols], int r, int packet) {
  return &box[r][(packet ^ r % 8) * 8];
}

// The two halves take turns to start their products, so that one has some running while the other finishes
// rows and awaits its own.
struct Turns {
  int half;

  __device__ void await() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + half), "n"(2 * kGroupThreads) : "memory");
  }
  __device__ void hand_over() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - half), "n"(2 * kGroupThreads) : "memory");
  }
};

template <class Job>
__device__ void multiply_tiles(Memory& memory, const Job& job, int half) {
  const Turns turns{half};
  if (half == 1) {
    turns.hand_over();
  }
  GroupSums sums{};
  StageCursor<kStages> at;
  typename Job::Finisher finisher(job, memory.staged[own_warp()]);
  job.each_tile([&](const typename Job::Tile& tile) {
    finisher.expect(tile);
    for (int step = 0; step < tile.steps; ++step, at.advance()) {
      const Stage& stage = memory.stages[at.stage];
      memory.full[at.stage].await(at.phase);
      turns.await();
      GroupSums::begin_products();
#pragma unroll
      for (int i = 0; i < kBoxCols; i += GroupSums::kDepth) {
        constexpr int kBoxBytes = kBoxCols * sizeof(stage.b[0]);
        const auto* mine = stage.a + half * GroupSums::kRows;
        const std::uint64_t a =
            Job::kADown ? describe_operand(mine[i], kBoxBytes) : describe_operand(&mine[0][i]);
        const std::uint64_t b =
            Job::kBAcross ? describe_operand(stage.b[i], kBoxBytes) : describe_operand(&stage.b[0][i]);
        sums.multiply_all<Job::kADown, Job::kBAcross>(a, b, step + i > 0);
      }
      GroupSums::end_products();
      turns.hand_over();
      finisher.some();
      // The other half keeps the tensor cores busy, so the stage can go back at once.
      sums.await_products<0>();
      if (threadIdx.x % kGroupThreads < 2) {
        memory.empty[at.stage].arrive_in(static_cast<int>(threadIdx.x % 2));
      }
    }
    finisher.take(sums, tile);
  });
  if (half == 0) {
    turns.await();
  }
  finisher.rest();
}

template <class Job>
__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(kThreads, 1)
    run_job(const __grid_constant__ Job job) {
  extern __shared__ __align__(1024) std::byte grouped_bytes[];
  auto& memory = *reinterpret_cast<Memory*>(grouped_bytes);
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < kStages; ++stage) {
      memory.full[stage].start(Job::kGathers ? 1 + kGroupThreads : 1);
      memory.empty[stage].start(4);  // Each half in each block.
    }
  }
  meet_cluster();
  await_earlier_kernels();
  // Each thread starts with 168 registers.
  const int group = __shfl_sync(~0U, static_cast<int>(threadIdx.x / kGroupThreads), 0);
  if (group == 0) {
    shrink_registers<40>();
    if (Job::kGathers || threadIdx.x == 0) {
      Ring<Job::kGathers> ring{memory};
      job.each_tile([&](const typename Job::Tile& tile) { job.copy(tile, ring); });
    }
    __syncwarp();
  } else {
    grow_registers<232>();
    multiply_tiles(memory, job, group - 1);
  }
  // The other block may still be arriving at this one's barriers.
  meet_cluster();
}

template <class Job>
void launch(Device& device, const Job& job, Index most_pairs) {
  static const int multiprocessors = multiprocessor_count();
  const Grid grid{2 * static_cast<unsigned>(smaller<Index>(most_pairs, multiprocessors / 2)), kThreads,
                  sizeof(Memory)};
  launch_kernel<run_job<Job>>(device, grid, job);
}

}  // namespace shoal::hopper::grouped
