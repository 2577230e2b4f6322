#pragma once

#include "shoal/framework/tensor.h"

namespace shoal {

// Rows of fp32 or bf16 as a table stores and sends them. Unlike a Tensor, they may be bf16 on a CPU too.
struct Rows {
  std::byte* data = nullptr;
  std::int32_t width = 0;
  std::int32_t pitch = 0;  // Bytes from row to row.
  bool bf16 = false;

  static Rows packed(void* data, Index width, DType type) {
    return {static_cast<std::byte*>(data), static_cast<std::int32_t>(width),
            static_cast<std::int32_t>(width * size_of(type)), type == DType::bf16};
  }

  static Rows of(const Tensor& tensor) {
    Rows rows = packed(tensor.data, tensor.cols, tensor.type);
    rows.pitch = static_cast<std::int32_t>(tensor.stride * size_of(tensor.type));
    return rows;
  }

  SHOAL_HOST_DEVICE bool present() const { return data != nullptr; }

  // A table may pass 2^31 elements, but not 2^31 rows.
  SHOAL_HOST_DEVICE std::byte* at(Index row) const {
    return data + std::uint64_t{static_cast<std::uint32_t>(row)} * static_cast<std::uint32_t>(pitch);
  }

  SHOAL_HOST_DEVICE Rows from(Index row) const { return {at(row), width, pitch, bf16}; }

  // Calls body(pointer to the row's elements), as float or std::uint16_t, so that its loop has no branch.
  template <class Body>
  SHOAL_HOST_DEVICE void with_elements(std::byte* row, const Body& body) const {
    if (bf16) {
      body(reinterpret_cast<std::uint16_t*>(row));
    } else {
      body(reinterpret_cast<float*>(row));
    }
  }

  // Whether every run of `count` elements that starts at a multiple of it is aligned to its size.
  bool divides_by(int count) const {
    const auto bytes = static_cast<std::uintptr_t>(count) * (bf16 ? 2 : 4);
    return width % count == 0 && reinterpret_cast<std::uintptr_t>(data) % bytes == 0 && pitch % bytes == 0;
  }
};

SHOAL_HOST_DEVICE float widen(float element) {
  return element;
}

SHOAL_HOST_DEVICE float widen(std::uint16_t element) {
  return from_bf16(element);
}

SHOAL_HOST_DEVICE void narrow(float value, float& element) {
  element = value;
}

SHOAL_HOST_DEVICE void narrow(float value, std::uint16_t& element) {
  element = to_bf16(value);
}

}  // namespace shoal
