// How a team of lanes reads and adds the terms of a sum, for every tier of the GPU's pyramid of sums.
#pragma once

#include "shoal/layers/embedding/row_piece_cuda.h"
#include "shoal/layers/embedding/row_sum.h"

namespace shoal::detail {

constexpr int kChunk = 32;
constexpr int kRun = 32;  // Chunks.

// The lanes that share a row.
struct Team {
  int size, member, number;
  unsigned lanes;

  __device__ Team(int size_bits, int lane)
      : size(1 << size_bits),
        member(lane & (size - 1)),
        number(lane >> size_bits),
        lanes(~0U >> (32 - size) << (lane - member)) {}

  __device__ float sum(float value) const {
    for (int distance = 1; distance < size; distance *= 2) {
      value += __shfl_xor_sync(lanes, value, distance);
    }
    return value;
  }
};

template <int kCount, class T>
struct Summation {
  using Sum = Piece<kCount>;

  RowSum job;
  float* chunk_sums;  // Packed, with those of the runs after them.
  int pieces;         // Of a row.
  int team_bits;

  __host__ __device__ int chunks() const { return job.groups.positions / kChunk; }
  __host__ __device__ int teams() const { return 32 >> team_bits; }
  __device__ float* partial(Index number) const { return chunk_sums + number * job.terms.width; }

  // Each kind of read has a loop of its own, so that none waits for the one before.
  template <int kInFlight>
  __device__ void find_terms(Term (&terms)[kInFlight], int first, int end) const {
    std::int32_t positions[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      positions[i] = job.groups.order[min(first + i, end - 1)];
    }
    if (job.listed != nullptr) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        terms[i] = job.listed[positions[i]];
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      terms[i] = {job.terms.at(positions[i]), 1};
    }
  }

  // The first kInFlight terms may be `known` already.
  template <int kInFlight>
  __device__ void add_terms(Sum& sum, int begin, int end, int piece, const Term* known = nullptr) const {
    for (int first = begin; first < end; first += kInFlight) {
      Term terms[kInFlight];
      if (known != nullptr && first == begin) {
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          terms[i] = known[i];
        }
      } else {
        find_terms(terms, first, end);
      }
      Packet<T, kCount> loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        loaded[i] = first + i < end ? Sum::template fetch_once<T>(terms[i].row, piece) : Packet<T, kCount>{};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        sum.add(loaded[i], first + i < end ? terms[i].weight : 0);
      }
    }
  }

  template <int kInFlight>
  __device__ void add_partials(Sum& sum, int begin, int end, int piece) const {
#pragma unroll kInFlight
    for (int number = begin; number < end; ++number) {
      sum.add(Sum::template fetch<float>(partial(number), piece), 1);
    }
  }
};

}  // namespace shoal::detail
