// Hopper's copy engine, barriers and tensor cores. Include from *_hopper.cu files only.
#pragma once

#include <cuda.h>

#include "shoal/framework/cuda_support.h"
#include "shoal/framework/shared_address_cuda.h"
#include "shoal/framework/tensor.h"

namespace shoal::hopper {

constexpr int kGroupThreads = 128;  // Of a warpgroup.
constexpr int kBoxCols = 64;        // Of bf16: the 128 bytes within which shared memory is swizzled.

// For copying boxes of `box_rows` by kBoxCols of an aligned bf16 matrix. What lies outside it reads as zero.
// With `copies`, a third coordinate chooses among so many such matrices, `spacing` elements apart.
inline CUtensorMap map_of(const Tensor& matrix, unsigned box_rows, Index copies = 0, Index spacing = 0) {
  static auto* const encode = driver_entry<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.cols), static_cast<cuuint64_t>(matrix.rows),
                              static_cast<cuuint64_t>(copies)};
  const cuuint64_t pitches[] = {static_cast<cuuint64_t>(matrix.stride * size_of(DType::bf16)),
                                static_cast<cuuint64_t>(spacing * size_of(DType::bf16))};
  const cuuint32_t box[] = {kBoxCols, box_rows, 1};
  const cuuint32_t steps[] = {1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, copies > 0 ? 3 : 2, matrix.data, sizes, pitches, box,
             steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  ensure(status == CUDA_SUCCESS, "CUDA could not describe a matrix of {} x {}", matrix.rows, matrix.cols);
  return map;
}

// In shared memory. Its phases alternate between 0 and 1, and it starts as if a phase 1 had just ended.
struct Barrier {
  std::uint64_t state;

  __device__ void start(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // At this barrier's twin in a block of the cluster.
  __device__ void arrive_in(int block) {
    asm volatile(
        "{ .reg .b32 twin;\n"
        "mapa.shared::cluster.u32 twin, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(this)),
        "r"(block)
        : "memory");
  }

  // The phase then also waits for so many bytes to be copied.
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // Once this thread's earlier `copy_packet`s have landed.
  __device__ void arrive_after_packets() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this))
                 : "memory");
  }

  __device__ void await(int phase) {
    for (int ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred ended;\n"
          "mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n"
          "selp.b32 %0, 1, 0, ended; }"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(phase)
          : "memory");
    }
  }
};

// Walks round a ring of stages, with the phase of their barriers.
template <int kStages>
struct StageCursor {
  int stage = 0;
  int phase = 0;

  __device__ void advance() {
    stage = stage + 1 == kStages ? 0 : stage + 1;
    phase ^= stage == 0 ? 1 : 0;
  }
};

// Of all threads of the cluster. It also publishes barriers that were just started.
__device__ inline void meet_cluster() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n"
      "barrier.cluster.arrive;\n"
      "barrier.cluster.wait;" ::
          : "memory");
}

template <int kThreads>
__device__ void meet_some() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

__device__ inline void copy_box(void* to, const CUtensorMap& map, int row, int column, Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(shared_address(&arrived))
      : "memory");
}

// To the same place in both blocks of a cluster of two.
__device__ inline void copy_box_to_pair(void* to, const CUtensorMap& map, int row, int column,
                                        Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(shared_address(&arrived)), "h"(std::uint16_t{3})
      : "memory");
}

// The same from one of the map's copies.
__device__ inline void copy_box_to_pair(void* to, const CUtensorMap& map, int copy, int row, int column,
                                        Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(copy), "r"(shared_address(&arrived)), "h"(std::uint16_t{3})
      : "memory");
}

// A warpgroup gives registers back, or takes those that others gave.
template <int kRegisters>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Tells the tensor cores of an operand that was copied in boxes. `box_bytes` leads to the next kBoxCols
// columns, where an instruction reads that far.
__device__ inline std::uint64_t describe_operand(const void* start, int box_bytes = 16) {
  constexpr std::uint64_t kEightRows = 8 * kBoxCols * 2;
  constexpr std::uint64_t kSwizzled = 1;
  return (shared_address(start) & 0x3ffffU) >> 4U | std::uint64_t(box_bytes >> 4) << 16U |
         kEightRows >> 4U << 32U | kSwizzled << 62U;
}

// 64 x 256 sums, spread over a warpgroup. Of each 8 columns, lane l of warp w has 2 (l % 4) and the next, in
// row 16 w + l / 4 and then in the row 8 below.
struct GroupSums {
  static constexpr int kRows = 64;
  static constexpr int kCols = 256;
  static constexpr int kDepth = 16;

  float values[128];

  __device__ static void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
  __device__ static void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  // Until all but so many runs of products are done.
  template <int kPending>
  __device__ void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
    if constexpr (kPending == 0) {
#pragma unroll
      for (float& value : values) {
        asm volatile("" : "+f"(value)::"memory");  // So that the compiler reads none any earlier.
      }
    }
  }

  // Starts sums = a b, or sums += a b, for the 128 columns from kLeft on; ptxas allows a wider instruction
  // only in smaller blocks. A row of `b` in memory runs along the depth, or else across the columns.
  template <int kLeft, bool kRowsRunAcross>
  __device__ void multiply(std::uint64_t a, std::uint64_t b, bool adds) {
    constexpr int kFirst = kLeft / 2;
#define SHOAL_FOUR(i) "+f"(values[i]), "+f"(values[i + 1]), "+f"(values[i + 2]), "+f"(values[i + 3])
#define SHOAL_SIXTEEN(i) SHOAL_FOUR(i), SHOAL_FOUR(i + 4), SHOAL_FOUR(i + 8), SHOAL_FOUR(i + 12)
    asm volatile(
        "{ .reg .pred adds;\n"
        "setp.ne.b32 adds, %66, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
        "}, %64, %65, adds, 1, 1, 0, %67; }"
        : SHOAL_SIXTEEN(kFirst), SHOAL_SIXTEEN(kFirst + 16), SHOAL_SIXTEEN(kFirst + 32),
          SHOAL_SIXTEEN(kFirst + 48)
        : "l"(a), "l"(b), "r"(int{adds}), "n"(int{kRowsRunAcross}));
  }

  // The same for all columns at once, in a block of up to three warpgroups. A row of `a` in memory runs
  // along the depth too, or else down the rows of the sums.
  template <bool kRowsRunDown, bool kRowsRunAcross>
  __device__ void multiply_all(std::uint64_t a, std::uint64_t b, bool adds) {
    asm volatile(
        "{ .reg .pred adds;\n"
        "setp.ne.b32 adds, %130, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
        "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
        "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "
        "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "
        "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
        "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "
        "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
        "}, %128, %129, adds, 1, 1, %131, %132; }"
        : SHOAL_SIXTEEN(0), SHOAL_SIXTEEN(16), SHOAL_SIXTEEN(32), SHOAL_SIXTEEN(48), SHOAL_SIXTEEN(64),
          SHOAL_SIXTEEN(80), SHOAL_SIXTEEN(96), SHOAL_SIXTEEN(112)
        : "l"(a), "l"(b), "r"(int{adds}), "n"(int{kRowsRunDown}), "n"(int{kRowsRunAcross}));
#undef SHOAL_SIXTEEN
#undef SHOAL_FOUR
  }
};

}  // namespace shoal::hopper
