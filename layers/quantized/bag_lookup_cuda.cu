// A team of 8 to 32 threads pools a bag. Each finds the row of one position, and then all
// read those rows together, a piece each.
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/quantized/bag_lookup.h"

namespace shoal {
namespace {

constexpr unsigned kWarp = ~0U;
constexpr int kSmallestTeam = 8;

template <int kCount, class T>
struct alignas(smaller<int>(16, kCount * sizeof(T))) Vector {
  T values[kCount];
};

// The numbers in a word of four bytes.
//
// Converting integers is slow, so a code is taken for a subnormal float where it lies in its half of the
// word, and that is exact. Its factor is raised first, and `unit` makes up for the rest.
template <Precision kPrecision>
struct Word {
  static constexpr int kBits = bits_of(kPrecision);
  static constexpr int kValues = 32 / kBits;
  static constexpr float kRaise = is_integer(kPrecision) ? 0x1p64F : 1;

  __device__ static constexpr float unit(int i) {
    return is_integer(kPrecision) ? 0x1p85F / static_cast<float>(1U << (i * kBits % 16)) : 1;
  }

  __device__ static float value(std::uint32_t word, int i, const Fp8& fp8) {
    if constexpr (kPrecision == Precision::fp32) {
      return __uint_as_float(word);
    } else if constexpr (kPrecision == Precision::fp16) {
      return from_fp16(static_cast<std::uint16_t>(word >> (16 * i)));
    } else if constexpr (kPrecision == Precision::fp8) {
      return fp8.decode(word >> (8 * i));
    } else if constexpr (kPrecision == Precision::int8) {
      return __uint_as_float(__byte_perm(word, 0, i % 2 == 0 ? 0x4440 + i : 0x4404 + 16 * i));
    } else {
      return __uint_as_float((i * kBits < 16 ? word : word >> 16U) & ((1U << kBits) - 1) << (i * kBits % 16));
    }
  }
};

// The compiler's own would flush subnormal numbers to zero.
__device__ float multiply_add(float a, float b, float c) {
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

// A piece has `kWords` words.
template <Precision kPrecision, int kWords>
struct TeamLookup {
  using Codes = Word<kPrecision>;
  using Piece = Vector<kWords, std::uint32_t>;
  static constexpr int kValues = kWords * Codes::kValues;
  static constexpr int kRowsInFlight = kWords > 1 ? 2 : 4;  // More only crowd the memory.

  BagLookup job;
  int team;
  int pieces;  // Of a row, without its header.
  bool has_aligned_output;

  struct Sums {
    float values[kValues] = {};
    float biases = 0;
  };

  __device__ static Piece load(const std::byte* from) {
    using Native = std::conditional_t<kWords == 4, uint4, std::conditional_t<kWords == 2, uint2, unsigned>>;
    return bit_cast<Piece>(__ldg(reinterpret_cast<const Native*>(from)));
  }

  // Each thread brings one of the team's next rows, or null. No team has more than `count`.
  __device__ void add_rows(const std::byte* mine, float my_weight, int count, int piece, Sums& sums) const {
    const int offset =
        header_bytes(kPrecision) + smaller(piece, pieces - 1) * static_cast<int>(sizeof(Piece));
    for (int first = 0; first < count; first += kRowsInFlight) {
      Piece loaded[kRowsInFlight] = {};
      std::uint32_t headers[kRowsInFlight] = {};
#pragma unroll
      for (int r = 0; r < kRowsInFlight; ++r) {
        const auto* row = reinterpret_cast<const std::byte*>(
            __shfl_sync(kWarp, reinterpret_cast<std::uintptr_t>(mine), first + r, team));
        if (row != nullptr) {
          // Together, so that the memory opens the row's page once.
          headers[r] = is_integer(kPrecision) ? __ldg(reinterpret_cast<const std::uint32_t*>(row)) : 0;
          loaded[r] = load(row + offset);
        }
      }
#pragma unroll
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (r > 0 && first + r >= count) {
          break;
        }
        float factor = __shfl_sync(kWarp, my_weight, first + r, team);
        if constexpr (is_integer(kPrecision)) {
          sums.biases += factor * from_fp16(static_cast<std::uint16_t>(headers[r] >> 16U));
          factor *= Codes::kRaise * from_fp16(static_cast<std::uint16_t>(headers[r]));
        }
#pragma unroll
        for (int i = 0; i < kValues; ++i) {
          const float value =
              Codes::value(loaded[r].values[i / Codes::kValues], i % Codes::kValues, job.table.coding.fp8);
          sums.values[i] = multiply_add(factor, value, sums.values[i]);
        }
      }
    }
  }

  __device__ Sums pool(Extent positions, int member, int piece) const {
    Sums sums;
    for (Index first = positions.begin;; first += team) {
      const auto left = static_cast<int>(smaller<Index>(larger<Index>(positions.end - first, 0), team));
      const int count = __reduce_max_sync(kWarp, left);
      if (count == 0) {
        return sums;
      }
      const std::byte* row =
          member < left ? job.table.address_of(job.row_at(first + member, piece >= team)) : nullptr;
      add_rows(row, row != nullptr ? job.weight_at(first + member) : 0, count, piece, sums);
    }
  }

  template <class T, class Convert>
  __device__ void store_whole(Index row, int piece, const float (&values)[kValues],
                              const Convert& convert) const {
    Vector<kValues, T> vector;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      vector.values[i] = convert(values[i]);
    }
    reinterpret_cast<decltype(vector)*>(job.out + row * job.pitch)[piece] = vector;
  }

  __device__ void store(Index row, int piece, const float (&values)[kValues]) const {
    const int dim = job.table.coding.dim;
    if (!has_aligned_output || (piece + 1) * kValues > dim) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        if (piece * kValues + i < dim) {
          job.put(row, piece * kValues + i, values[i]);
        }
      }
    } else if (job.type == OutputType::fp32) {
      store_whole<float>(row, piece, values, [](float value) { return value; });
    } else if (job.type == OutputType::fp16) {
      store_whole<std::uint16_t>(row, piece, values, [](float value) { return to_fp16(value); });
    } else {
      store_whole<std::uint16_t>(row, piece, values, [](float value) { return to_bf16(value); });
    }
  }

  // The teams of a warp keep in step, also those with nothing left to do.
  __device__ void operator()(Index warp, Lanes lanes) const {
    const int member = lanes.lane & (team - 1);
    const Index task = (warp * 32 + lanes.lane) >> (__ffs(team) - 1);
    const Extent rows = task < job.tasks() ? job.rows_of(task) : Extent{};
    for (Index row = rows.begin; __any_sync(kWarp, row < rows.end); ++row) {
      const Extent positions = row < rows.end ? job.positions_of(row) : Extent{};
      for (int panel = 0; panel < pieces; panel += team) {
        Sums sums = pool(positions, member, panel + member);
        const float factor = job.factor_for(positions);
#pragma unroll
        for (int i = 0; i < kValues; ++i) {
          sums.values[i] =
              multiply_add(sums.values[i], Codes::unit(i % Codes::kValues), sums.biases) * factor;
        }
        if (row < rows.end && panel + member < pieces) {
          store(row, panel + member, sums.values);
        }
      }
    }
  }
};

// As many as hold 16 values, or fit one load.
constexpr int most_words(Precision precision) {
  return smaller(bits_of(precision) / 2, 4);
}

// Wide pieces need rows that are aligned for them, and that leave few of a team idle.
int words_for(const PackedView& table) {
  const int words = most_words(table.coding.precision);
  const int header = header_bytes(table.coding.precision);
  const bool is_aligned =
      ((reinterpret_cast<std::uintptr_t>(table.data) + header) | table.stride) % (4 * words) == 0;
  return is_aligned && table.coding.bytes() - header > 4 * kSmallestTeam ? words : 1;
}

template <Precision kPrecision, int kWords>
void launch_those(Device& device, std::span<const BagLookup> lookups) {
  Parts<TeamLookup<kPrecision, kWords>> parts;
  for (const BagLookup& job : lookups) {
    if (job.table.coding.precision != kPrecision || words_for(job.table) != kWords) {
      continue;
    }
    const auto pieces =
        static_cast<int>(ceil_div(job.table.coding.bytes() - header_bytes(kPrecision), 4 * kWords));
    int team = kSmallestTeam;
    while (team < 32 && team < pieces) {
      team *= 2;
    }
    const bool is_aligned = (reinterpret_cast<std::uintptr_t>(job.out) | job.pitch) % 16 == 0;
    parts.add(ceil_div(job.tasks() * team, 32), {job, team, pieces, is_aligned});
  }
  launch_parts<32>(device, parts);
}

template <Precision kPrecision>
void launch_both(Device& device, std::span<const BagLookup> lookups) {
  launch_those<kPrecision, 1>(device, lookups);
  if constexpr (most_words(kPrecision) > 1) {
    launch_those<kPrecision, most_words(kPrecision)>(device, lookups);
  }
}

}  // namespace

void detail::look_up_bags_cuda(Device& device, std::span<const BagLookup> lookups) {
  launch_both<Precision::fp32>(device, lookups);
  launch_both<Precision::fp16>(device, lookups);
  launch_both<Precision::fp8>(device, lookups);
  launch_both<Precision::int8>(device, lookups);
  launch_both<Precision::int4>(device, lookups);
  launch_both<Precision::int2>(device, lookups);
}

}  // namespace shoal
