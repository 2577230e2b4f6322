// Eight neighbouring columns of a row, as one number. Arithmetic written on packs moves 16 bytes at a time
// on a GPU and is a vector instruction on a CPU, at any width and with no scalar remainder.
#pragma once

#include "shoal/framework/draws.h"
#include "shoal/framework/simd.h"

#ifdef __CUDACC__
#include "shoal/framework/vector_cuda.h"
#endif

namespace shoal {

struct Pack {
  static constexpr int kSize = 8;

#ifdef __CUDA_ARCH__
  float values[kSize];

  __device__ Pack(float all = 0) : values{all, all, all, all, all, all, all, all} {}
#else
  Float8 values;

  Pack(float all = 0) : values(all - Float8{}) {}
  explicit Pack(const Float8& each) : values(each) {}
#endif

  // `operation` takes floats on a GPU and whole vectors on a CPU.
  template <class Operation, class... Packs>
  SHOAL_HOST_DEVICE static Pack of(const Operation& operation, const Packs&... packs) {
#ifdef __CUDA_ARCH__
    Pack result;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      result.values[i] = operation(packs.values[i]...);
    }
    return result;
#else
    return Pack(operation(packs.values...));
#endif
  }

  // The first `count` elements, and zeros.
  SHOAL_HOST_DEVICE Pack first(Index count) const {
    const auto kept = static_cast<int>(smaller<Index>(count, kSize));
#ifdef __CUDA_ARCH__
    Pack result;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      result.values[i] = i < kept ? values[i] : 0;
    }
    return result;
#else
    return Pack(Int8{0, 1, 2, 3, 4, 5, 6, 7} < kept ? values : Float8{});
#endif
  }

  SHOAL_HOST_DEVICE float total() const {
#ifdef __CUDA_ARCH__
    return ((values[0] + values[1]) + (values[2] + values[3])) +
           ((values[4] + values[5]) + (values[6] + values[7]));
#else
    return sum8(values);
#endif
  }
};

SHOAL_HOST_DEVICE Pack operator+(const Pack& a, const Pack& b) {
  return Pack::of([](auto x, auto y) { return x + y; }, a, b);
}

SHOAL_HOST_DEVICE Pack operator-(const Pack& a, const Pack& b) {
  return Pack::of([](auto x, auto y) { return x - y; }, a, b);
}

SHOAL_HOST_DEVICE Pack operator*(const Pack& a, const Pack& b) {
  return Pack::of([](auto x, auto y) { return x * y; }, a, b);
}

// `value` where `test` is above zero, and else zero.
SHOAL_HOST_DEVICE Pack where_positive(const Pack& test, const Pack& value) {
  return Pack::of([](auto t, auto v) { return t <= 0 ? decltype(v){} : v; }, test, value);
}

SHOAL_HOST_DEVICE Pack sigmoid(const Pack& x) {
#ifdef __CUDA_ARCH__
  return Pack::of([](float value) { return sigmoid(value); }, x);
#else
  return Pack(1.0F / (1.0F + detail::polynomial_exponential<Float8, Bits8>(-x.values)));
#endif
}

#ifdef __CUDACC__
__device__ inline Pack widen(const Bf16x8& packet) {
  Pack pack;
#pragma unroll
  for (int i = 0; i < Pack::kSize; ++i) {
    pack.values[i] = packet[i];
  }
  return pack;
}

__device__ inline Bf16x8 narrow(const Pack& pack) {
  Bf16x8 packet;
#pragma unroll
  for (int i = 0; i < Pack::kSize; i += 2) {
    packet.pairs[i / 2] = pack_bf16(pack.values[i], pack.values[i + 1]);
  }
  return packet;
}
#endif

// Columns [c, c + 8) of row r. What lies past the tensor's last column is unspecified, and may be NaN.
SHOAL_HOST_DEVICE Pack load(const Tensor& x, Index r, Index c) {
#ifdef __CUDA_ARCH__
  const int count = static_cast<int>(x.cols - c);
  Pack pack;
  if (x.type == DType::bf16) {
    Bf16x8::load_any(x.row<std::uint16_t>(r) + c, count).widen(pack.values);
  } else {
    load_floats(x.row<float>(r) + c, count, pack.values);
  }
  return pack;
#else
  constexpr Index kRowsAhead = 8;  // The hardware does not foresee short pieces of long rows.
  __builtin_prefetch(x.row<float>(r + kRowsAhead) + c);
  return Pack(load8(x.row<float>(r) + c));  // Every allocation ends in spare bytes for this.
#endif
}

// Writes no further than the tensor's last column.
SHOAL_HOST_DEVICE void store(const Tensor& y, Index r, Index c, const Pack& pack) {
#ifdef __CUDA_ARCH__
  const int count = static_cast<int>(y.cols - c);
  if (y.type == DType::bf16) {
    Bf16x8::of(pack.values).store_any(y.row<std::uint16_t>(r) + c, count);
  } else {
    store_floats(y.row<float>(r) + c, count, pack.values);
  }
#else
  store_first(y.row<float>(r) + c, y.cols - c, pack.values);
#endif
}

SHOAL_HOST_DEVICE void store(const GradTensor& y, Index r, Index c, const Pack& pack) {
  store(y.tensor, r, c, y.accumulate ? load(y.tensor, r, c) + pack : pack);
}

// The factors of columns [c, c + 8).
SHOAL_HOST_DEVICE Pack factors(const Dropout::Row& keep, Index c) {
  if (keep.threshold == 0) {
    return 1;
  }
  Pack pack;
#ifdef __CUDA_ARCH__
#pragma unroll
  for (int i = 0; i < Pack::kSize; ++i) {
    pack.values[i] = keep(c + i);
  }
#else
  if (keep.recorded != nullptr) {
    return Pack(load8(keep.recorded + c) * keep.scale);
  }
  const Bits8 bits = keep.key.bits32(static_cast<std::uint32_t>(c) + Bits8{0, 1, 2, 3, 4, 5, 6, 7});
  pack.values = bits >= keep.threshold ? Pack(keep.scale).values : Float8{};
#endif
  return pack;
}

}  // namespace shoal
