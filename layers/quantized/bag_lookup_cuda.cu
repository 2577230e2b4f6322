// A team of 8 to 32 threads pools a bag. Each finds the rows of some positions and reads their scales, and
// then all read each row together, a word of four bytes each.
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/quantized/bag_lookup.h"

namespace shoal {
namespace {

constexpr unsigned kWarp = ~0U;
constexpr int kSmallestTeam = 8;
constexpr int kLoadsInFlight = 8;
constexpr int kWordsOfWideRows = 4;

template <Precision kPrecision>
struct Word {
  static constexpr int kBits = bits_of(kPrecision);
  static constexpr int kValues = 32 / kBits;

  // A code is read where it lies in its half of the word, which spares a shift. This undoes that.
  __device__ static constexpr float unit(int i) {
    return is_integer(kPrecision) && kBits < 8 ? 1.0F / static_cast<float>(1U << (i * kBits % 16)) : 1.0F;
  }

  __device__ static float value(std::uint32_t word, int i, const Fp8& fp8) {
    // Conversions from integers are slow, so a code becomes the last bits of 2^23.
    constexpr std::uint32_t kPower = 0x4b000000;
    if constexpr (kPrecision == Precision::fp32) {
      return __uint_as_float(word);
    } else if constexpr (kPrecision == Precision::fp16) {
      return from_fp16(static_cast<std::uint16_t>(word >> (16 * i)));
    } else if constexpr (kPrecision == Precision::fp8) {
      return fp8.decode(word >> (8 * i));
    } else if constexpr (kPrecision == Precision::int8) {
      return __uint_as_float(__byte_perm(word, kPower, 0x7440 + i)) - 0x1p23F;
    } else {
      const std::uint32_t half = __byte_perm(word, kPower, i * kBits < 16 ? 0x7410 : 0x7432);
      return __uint_as_float(half & (kPower | ((1U << kBits) - 1) << (i * kBits % 16))) - 0x1p23F;
    }
  }
};

template <int kCount, class T>
struct alignas(smaller<int>(16, kCount * sizeof(T))) Vector {
  T values[kCount];
};

// Each thread takes `kWords` of a row, a team apart.
template <Precision kPrecision, int kWords>
struct TeamLookup {
  using Codes = Word<kPrecision>;
  static constexpr int kRowsInFlight = kLoadsInFlight / kWords;
  static constexpr int kResidentThreads = kWords * Codes::kValues <= 8 ? 1280 : 512;

  BagLookup job;
  int team;
  int words;  // Of a row, without its header.
  bool has_aligned_output;

  struct Sums {
    float values[kWords][Codes::kValues] = {};
    float biases = 0;  // Of the rows that this thread has found.
  };

  // Each thread brings one of the team's next rows, or null. No team has more than `count`.
  __device__ void add_rows(const std::byte* mine, float factor, int count, int first_word, Sums& sums) const {
    for (int first = 0; first < count; first += kRowsInFlight) {
      std::uint32_t loaded[kRowsInFlight][kWords];
#pragma unroll
      for (int r = 0; r < kRowsInFlight; ++r) {
        const auto* row = reinterpret_cast<const std::uint32_t*>(
            __shfl_sync(kWarp, reinterpret_cast<std::uintptr_t>(mine), first + r, team));
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
          const int word = first_word + w * team;
          loaded[r][w] =
              row != nullptr && word < words ? __ldg(row + header_bytes(kPrecision) / 4 + word) : 0;
        }
      }
#pragma unroll
      for (int r = 0; r < kRowsInFlight; ++r) {
        if (first + r >= count) {
          break;
        }
        const float scale = __shfl_sync(kWarp, factor, first + r, team);
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
#pragma unroll
          for (int i = 0; i < Codes::kValues; ++i) {
            sums.values[w][i] += scale * Codes::value(loaded[r][w], i, job.table.coding.fp8);
          }
        }
      }
    }
  }

  __device__ Sums pool(Extent positions, int member, int first_word) const {
    Sums sums;
    for (Index first = positions.begin;; first += team) {
      const auto left = static_cast<int>(smaller<Index>(larger<Index>(positions.end - first, 0), team));
      const int count = __reduce_max_sync(kWarp, left);
      if (count == 0) {
        break;
      }
      const std::byte* row =
          member < left ? job.table.address_of(job.row_at(first + member, first_word >= team)) : nullptr;
      float factor = row != nullptr ? job.weight_at(first + member) : 0;
      if constexpr (is_integer(kPrecision)) {
        const std::uint32_t header = row != nullptr ? __ldg(reinterpret_cast<const std::uint32_t*>(row)) : 0;
        sums.biases += factor * from_fp16(static_cast<std::uint16_t>(header >> 16U));
        factor *= from_fp16(static_cast<std::uint16_t>(header));
      }
      add_rows(row, factor, count, first_word, sums);
    }
    for (int distance = team / 2; is_integer(kPrecision) && distance > 0; distance /= 2) {
      sums.biases += __shfl_xor_sync(kWarp, sums.biases, distance);
    }
    return sums;
  }

  template <class T, class Convert>
  __device__ void store_whole(Index row, int word, const float (&values)[Codes::kValues],
                              const Convert& convert) const {
    Vector<Codes::kValues, T> vector;
#pragma unroll
    for (int i = 0; i < Codes::kValues; ++i) {
      vector.values[i] = convert(values[i]);
    }
    reinterpret_cast<decltype(vector)*>(job.out + row * job.pitch)[word] = vector;
  }

  __device__ void store(Index row, int word, const float (&values)[Codes::kValues]) const {
    const int dim = job.table.coding.dim;
    if (!has_aligned_output || (word + 1) * Codes::kValues > dim) {
#pragma unroll
      for (int i = 0; i < Codes::kValues; ++i) {
        if (word * Codes::kValues + i < dim) {
          job.put(row, word * Codes::kValues + i, values[i]);
        }
      }
    } else if (job.type == OutputType::fp32) {
      store_whole<float>(row, word, values, [](float value) { return value; });
    } else if (job.type == OutputType::fp16) {
      store_whole<std::uint16_t>(row, word, values, [](float value) { return to_fp16(value); });
    } else {
      store_whole<std::uint16_t>(row, word, values, [](float value) { return to_bf16(value); });
    }
  }

  // The teams of a warp keep in step, also those with nothing left to do.
  __device__ void operator()(Index warp, Lanes lanes) const {
    const int team_bits = __ffs(team) - 1;
    const int member = lanes.lane & (team - 1);
    const Index task = (warp * 32 + lanes.lane) >> team_bits;
    const Extent rows = task < job.tasks() ? job.rows_of(task) : Extent{};
    for (Index row = rows.begin; __any_sync(kWarp, row < rows.end); ++row) {
      const Extent positions = row < rows.end ? job.positions_of(row) : Extent{};
      for (int panel = 0; panel < words; panel += kWords * team) {
        Sums sums = pool(positions, member, panel + member);
        const float factor = job.factor_for(positions);
#pragma unroll
        for (int w = 0; w < kWords; ++w) {
#pragma unroll
          for (int i = 0; i < Codes::kValues; ++i) {
            sums.values[w][i] = (sums.values[w][i] * Codes::unit(i) + sums.biases) * factor;
          }
          if (row < rows.end) {
            store(row, panel + member + w * team, sums.values[w]);
          }
        }
      }
    }
  }
};

template <Precision kPrecision, int kWords>
void launch_those(Device& device, std::span<const BagLookup> lookups) {
  Parts<TeamLookup<kPrecision, kWords>> parts;
  for (const BagLookup& job : lookups) {
    const RowCoding& coding = job.table.coding;
    const auto words = static_cast<int>(ceil_div(coding.bytes() - header_bytes(coding.precision), 4));
    if (coding.precision != kPrecision || (words > 32) != (kWords > 1)) {
      continue;
    }
    int team = kSmallestTeam;
    while (team < 32 && team * kWords < words) {
      team *= 2;
    }
    const bool is_aligned = (reinterpret_cast<std::uintptr_t>(job.out) | job.pitch) % 16 == 0;
    parts.add(ceil_div(job.tasks() * team, 32), {job, team, words, is_aligned});
  }
  launch_parts<32>(device, parts);
}

template <Precision... kPrecisions>
void launch_each(Device& device, std::span<const BagLookup> lookups) {
  (launch_those<kPrecisions, 1>(device, lookups), ...);
  (launch_those<kPrecisions, kWordsOfWideRows>(device, lookups), ...);
}

}  // namespace

void detail::look_up_bags_cuda(Device& device, std::span<const BagLookup> lookups) {
  launch_each<Precision::fp32, Precision::fp16, Precision::fp8, Precision::int8, Precision::int4,
              Precision::int2>(device, lookups);
}

}  // namespace shoal
