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

__device__ inline bool is_aligned(const void* address, unsigned bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

// Starts to fill 16 bytes of shared memory, with zeros after the first `bytes`. With none, `from` is not
// read.
__device__ inline void copy_packet(void* to, const void* from, int bytes) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes)
               : "memory");
}

// Up to 8 floats at any address.
__device__ inline void load_floats(const float* from, int count, float (&values)[8]) {
  if (count >= 8 && is_aligned(from, 16)) {
#pragma unroll
    for (int i = 0; i < 8; i += 4) {
      const float4 quad = *reinterpret_cast<const float4*>(from + i);
      values[i] = quad.x;
      values[i + 1] = quad.y;
      values[i + 2] = quad.z;
      values[i + 3] = quad.w;
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    values[i] = i < count ? from[i] : 0;
  }
}

__device__ inline void store_floats(float* to, int count, const float (&values)[8]) {
  if (count >= 8 && is_aligned(to, 16)) {
    reinterpret_cast<float4*>(to)[0] = make_float4(values[0], values[1], values[2], values[3]);
    reinterpret_cast<float4*>(to)[1] = make_float4(values[4], values[5], values[6], values[7]);
    return;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (i < count) {
      to[i] = values[i];
    }
  }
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
    return {{pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3]),
             pack_bf16(values[4], values[5]), pack_bf16(values[6], values[7])}};
  }

  __device__ void store(std::uint16_t* to) const {
    *reinterpret_cast<uint4*>(to) = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
  }

  // The first `count` elements, if that is less than 8, at any address. Loading from an aligned address may
  // read on into the gap after a row.
  __device__ static Packet load_any(const std::uint16_t* from, int count) {
    if (is_aligned(from, 16)) {
      return load(from);
    }
    Packet packet{};
    if (is_aligned(from, 4)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        packet.pairs[i] = 2 * i < count ? reinterpret_cast<const std::uint32_t*>(from)[i] : 0;
      }
      return packet;
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      packet.pairs[i / 2] |= i < count ? std::uint32_t{from[i]} << (i % 2 * 16) : 0;
    }
    return packet;
  }

  __device__ void store_any(std::uint16_t* to, int count) const {
    if (count >= 8 && is_aligned(to, 16)) {
      store(to);
    } else if (is_aligned(to, 4) && (count >= 8 || count % 2 == 0)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (2 * i < count) {
          reinterpret_cast<std::uint32_t*>(to)[i] = pairs[i];
        }
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (i < count) {
          to[i] = static_cast<std::uint16_t>(pairs[i / 2] >> (i % 2 * 16));
        }
      }
    }
  }

  __device__ void widen(float (&values)[8]) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      values[i] = (*this)[i];
    }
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
