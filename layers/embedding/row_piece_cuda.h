// What the tuned GPU kernels that gather and sum rows are made of.
#pragma once

#include "shoal/framework/rows.h"
#include "shoal/framework/vector_cuda.h"

namespace shoal::detail {

// One thread's neighbouring columns of a row: four where rows are aligned for that, or else one.
template <int kCount>
struct Piece {
  float values[kCount] = {};

  template <class T>
  __device__ static Packet<T, kCount> fetch(const void* row, int piece) {
    return static_cast<const Packet<T, kCount>*>(row)[piece];
  }

  // For what is not needed again, which then leaves the cache first.
  template <class T>
  __device__ static Packet<T, kCount> fetch_once(const void* row, int piece) {
    if constexpr (kCount == 1) {
      return fetch<T>(row, piece);
    } else {
      using Words = std::conditional_t<sizeof(T) == 4, uint4, uint2>;
      return bit_cast<Packet<T, kCount>>(__ldcs(static_cast<const Words*>(row) + piece));
    }
  }

  template <class T>
  __device__ static Piece of(const Packet<T, kCount>& packet) {
    Piece result;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      result.values[i] = packet[i];
    }
    return result;
  }

  __device__ static Piece load(const Rows& rows, Index row, int piece) {
    return rows.bf16 ? of(fetch<std::uint16_t>(rows.at(row), piece)) : of(fetch<float>(rows.at(row), piece));
  }

  template <class T>
  __device__ void add(const Packet<T, kCount>& packet, float weight) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] += weight * packet[i];
    }
  }

  template <class T>
  __device__ Packet<T, kCount> packed() const {
    Packet<T, kCount> packet;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      narrow(values[i], packet.elements[i]);
    }
    return packet;
  }

  template <class T>
  __device__ void store_as(void* row, int piece) const {
    static_cast<Packet<T, kCount>*>(row)[piece] = packed<T>();
  }

  // For what is read once, much later: it leaves the cache first, and the rows of hot ids stay.
  __device__ void stream_to(const Rows& rows, Index row, int piece) const {
    if constexpr (kCount == 1) {
      rows.bf16 ? store_as<std::uint16_t>(rows.at(row), piece) : store_as<float>(rows.at(row), piece);
    } else if (rows.bf16) {
      __stcs(reinterpret_cast<uint2*>(rows.at(row)) + piece, bit_cast<uint2>(packed<std::uint16_t>()));
    } else {
      __stcs(reinterpret_cast<float4*>(rows.at(row)) + piece, bit_cast<float4>(packed<float>()));
    }
  }
};

// Calls body(columns of a piece, element type) for each of the four builds of a kernel.
template <class Body>
void for_each_build(const Body& body) {
  body(std::integral_constant<int, 4>{}, float{});
  body(std::integral_constant<int, 4>{}, std::uint16_t{});
  body(std::integral_constant<int, 1>{}, float{});
  body(std::integral_constant<int, 1>{}, std::uint16_t{});
}

}  // namespace shoal::detail
