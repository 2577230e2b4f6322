// Cuts a jagged batch into blocks of rows, in the order in which persistent kernels should take them.
#pragma once

#include "shoal/framework/kernel_cuda.h"
#include "shoal/layers/sequence/attention.h"

namespace shoal::hopper {

constexpr int kOwnRows = 128;

struct alignas(16) RowBlock {
  int begin, length, targets;  // Of its sequence. A length of 0 stands for no block.
  int number;                  // Within the sequence.
};

// Sequences come longest first, so that small work fills the end. Each is kept together, which lets its
// blocks share their keys in the L2 cache. No result depends on the order.
struct Plan {
  struct alignas(16) Counts {
    int blocks;
    int taken[2];  // By each of the kernels that follow the plan.
  };

  Counts* counts;
  RowBlock* blocks;
};

constexpr int kPlanThreads = 256;

__device__ inline void list_blocks(const Jagged& jagged, const Plan& plan) {
  // For each number of blocks, those of all such sequences. The last class takes any longer ones too.
  __shared__ int sizes[kPlanThreads];
  __shared__ int starts[kPlanThreads];
  const auto blocks_of = [&](int sample) {
    return (jagged.length(sample) + kOwnRows - 1) / kOwnRows;
  };
  sizes[threadIdx.x] = 0;
  __syncthreads();
  for (int sample = threadIdx.x; sample < jagged.samples; sample += kPlanThreads) {
    atomicAdd(&sizes[min(blocks_of(sample), kPlanThreads - 1)], blocks_of(sample));
  }
  __syncthreads();
  int start = 0;
  const int longest = static_cast<int>(smaller<Index>(ceil_div(jagged.longest, kOwnRows), kPlanThreads - 1));
  for (int longer = threadIdx.x + 1; longer <= longest; ++longer) {
    start += sizes[longer];
  }
  starts[threadIdx.x] = start;
  if (threadIdx.x == 0) {
    *plan.counts = {start};
  }
  __syncthreads();
  for (int sample = threadIdx.x; sample < jagged.samples; sample += kPlanThreads) {
    const int count = blocks_of(sample);
    RowBlock* to = plan.blocks + atomicAdd(&starts[min(count, kPlanThreads - 1)], count);
    RowBlock block{jagged.offsets[sample], jagged.length(sample), jagged.targets_of(sample), 0};
    for (; block.number < count; ++block.number) {
      to[block.number] = block;
    }
  }
}

// The first block of threads plans, and the others clear the rows of padding.
template <std::size_t kResults>
__global__ void __launch_bounds__(kPlanThreads)
    plan_attention(Jagged jagged, int heads, Plan plan, std::array<Heads, kResults> results) {
  await_earlier_kernels();
  if (blockIdx.x == 0) {
    list_blocks(jagged, plan);
    return;
  }
  for (Index r = jagged.offsets[jagged.samples] + blockIdx.x - 1; r < jagged.tokens; r += gridDim.x - 1) {
    for (const Heads& result : results) {
      const int packets = static_cast<int>(result.width / 8);
      for (int i = threadIdx.x; i < heads * packets; i += kPlanThreads) {
        result[i / packets].template row<uint4>(0)[r * result.tensor.stride / 8 + i % packets] = {};
      }
    }
  }
}

// The plan lives in the device's workspace.
template <std::size_t kResults>
Plan make_plan(Device& device, const AttentionInputs& in, const std::array<Heads, kResults>& results) {
  const Index most_blocks = in.jagged.tokens / kOwnRows + in.jagged.samples;
  void* memory = device.workspace(Index{sizeof(Plan::Counts)} + most_blocks * Index{sizeof(RowBlock)});
  auto* counts = static_cast<Plan::Counts*>(memory);
  const Plan plan{counts, reinterpret_cast<RowBlock*>(counts + 1)};
  launch_kernel<plan_attention<kResults>>(device,
                                          {static_cast<unsigned>(multiprocessor_count()), kPlanThreads},
                                          in.jagged, static_cast<int>(in.heads), plan, results);
  return plan;
}

}  // namespace shoal::hopper
