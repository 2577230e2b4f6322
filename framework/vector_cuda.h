// Sixteen-byte loads and stores for tuned GPU kernels.
#pragma once

#include "shoal/framework/scalar.h"

namespace shoal {

__device__ inline float low_bf16(std::uint32_t pair) {
  return __uint_as_float(pair << 16U);
}

__device__ inline float high_bf16(std::uint32_t pair) {
  return __uint_as_float(pair & 0xffff0000U);
}

__device__ inline std::uint32_t pack_bf16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Good to about 2^-11, which is finer than bf16.
__device__ inline float fast_sigmoid(float x) {
  float tanh;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(0.5F * x));
  return 0.5F * tanh + 0.5F;
}

// kCount neighbouring elements of a row, stored as T: float, or std::uint16_t for bf16.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Packet {
  T elements[kCount];

  __device__ static Packet load(const T* from) { return *reinterpret_cast<const Packet*>(from); }

  __device__ float operator[](int i) const {
    if constexpr (sizeof(T) == 2) {
      return from_bf16(elements[i]);
    } else {
      return elements[i];
    }
  }
};

template <>
struct alignas(16) Packet<std::uint16_t, 8> {
  std::uint32_t pairs[4];

  __device__ static Packet load(const std::uint16_t* from) {
    const uint4 words = *reinterpret_cast<const uint4*>(from);
    return {{words.x, words.y, words.z, words.w}};
  }

  __device__ static Packet of(const float (&values)[8]) {
    return {{pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3]), pack_bf16(values[4], values[5]),
             pack_bf16(values[6], values[7])}};
  }

  __device__ void store(std::uint16_t* to) const {
    *reinterpret_cast<uint4*>(to) = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
  }

  __device__ float operator[](int i) const {
    return i % 2 == 0 ? low_bf16(pairs[i / 2]) : high_bf16(pairs[i / 2]);
  }
};

using Bf16x8 = Packet<std::uint16_t, 8>;

// The sum over lanes whose numbers differ only in the bits from `lowest` up to, but not including, `limit`.
__device__ inline float sum_lanes(float value, int lowest, int limit) {
  for (int distance = lowest; distance < limit; distance *= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

}  // namespace shoal
