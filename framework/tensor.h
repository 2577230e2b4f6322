#pragma once

#include <vector>

#include "shoal/framework/device.h"
#include "shoal/framework/scalar.h"

namespace shoal {

// The stride that starts every row on 16 bytes, as tensor cores and vector loads want.
constexpr Index padded(Index width) {
  return round_up(width, 8);
}

// A view of a row-major fp32 or bf16 matrix on some device. It owns nothing, may have no rows, and the gap
// between `cols` and `stride` may hold anything.
//
// Kernels read and write fp32 and bf16 alike as float, so a layer is written once for both. The branch
// is uniform on a GPU and absent on a CPU, where tensors are always fp32.
struct Tensor {
  void* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;
  DType type = DType::f32;

  template <class T>
  SHOAL_HOST_DEVICE T* row(Index r) const {
#ifdef __CUDA_ARCH__
    // Rows and strides are below 2^32, and this product is one instruction.
    return static_cast<T*>(data) +
           std::uint64_t{static_cast<std::uint32_t>(r)} * static_cast<std::uint32_t>(stride);
#else
    return static_cast<T*>(data) + r * stride;
#endif
  }

  SHOAL_HOST_DEVICE float operator()(Index r, Index c) const {
#ifdef __CUDA_ARCH__
    if (type == DType::bf16) {
      return from_bf16(row<std::uint16_t>(r)[c]);
    }
#endif
    return row<float>(r)[c];
  }

  SHOAL_HOST_DEVICE void set(Index r, Index c, float value) const {
#ifdef __CUDA_ARCH__
    if (type == DType::bf16) {
      row<std::uint16_t>(r)[c] = to_bf16(value);
      return;
    }
#endif
    row<float>(r)[c] = value;
  }

  SHOAL_HOST_DEVICE Tensor block(Index first_row, Index first_col, Index row_count, Index col_count) const {
    const Index offset = (first_row * stride + first_col) << (type == DType::bf16 ? 1 : 2);
    return {static_cast<std::byte*>(data) + offset, row_count, col_count, stride, type};
  }

  SHOAL_HOST_DEVICE Tensor columns(Index first, Index count) const { return block(0, first, rows, count); }
  SHOAL_HOST_DEVICE Tensor slice(Index first, Index count) const { return block(first, 0, count, cols); }

  SHOAL_HOST_DEVICE bool present() const { return data != nullptr; }
  Index bytes() const { return rows * stride * size_of(type); }

  // Whether every row starts on 16 bytes.
  bool aligned() const {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && stride * size_of(type) % 16 == 0;
  }
};

// Where a gradient goes. The graph decides whether it overwrites or adds, as a value may feed many layers.
struct GradTensor {
  Tensor tensor;
  bool accumulate = false;

  SHOAL_HOST_DEVICE void put(Index r, Index c, float value) const {
    tensor.set(r, c, accumulate ? tensor(r, c) + value : value);
  }
};

// Both wait for the device, and hold the host's side as packed floats.
std::vector<float> read_tensor(Device& device, const Tensor& tensor);
void write_tensor(Device& device, const Tensor& tensor, const std::vector<float>& values);

}  // namespace shoal
