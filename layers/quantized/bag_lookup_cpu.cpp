// Highway compiles this file once for each instruction set, and chooses among them at run time. A bag's sums
// stay in registers, a panel of columns at a time, while the same panel of a later row is fetched.
#include <array>

#include "shoal/framework/parts.h"
#include "shoal/layers/quantized/bag_lookup.h"

// Vectors without a size cannot be kept in arrays.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "shoal/layers/quantized/bag_lookup_cpu.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using Shorts = hn::Rebind<std::uint16_t, Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

constexpr Index kLanes = hn::MaxLanes(Floats());
constexpr int kPanelVectors = 8;
constexpr Index kRowsAhead = 16;
constexpr Index kLine = 64;

static_assert(kLanes * sizeof(float) <= PackedTable::kOverread);

// The addresses of some consecutive positions, and then kRowsAhead nulls.
struct Found {
  const std::byte* const* rows;
  Index first;

  const std::byte* operator[](Index position) const { return rows[position - first]; }
};

HWY_INLINE Vector widen(hn::Vec<Shorts> halves) {
  return hn::PromoteTo(Floats(), hn::BitCast(Halves(), halves));
}

HWY_INLINE hn::Vec<Integers> load_bytes(const std::byte* from) {
  return hn::PromoteTo(Integers(), hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(from)));
}

// A row may lie at any address.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_loose(const std::byte* from) {
  const hn::Repartition<std::uint8_t, Tag> bytes;
  if constexpr (kLanes > 1) {
    return hn::BitCast(Tag(), hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  } else {
    return hn::Set(Tag(), RowCoding::read<hn::TFromD<Tag>>(from, 0));
  }
}

// As Fp8::decode.
HWY_INLINE Vector decode_fp8(hn::Vec<Integers> codes, const Fp8& format) {
  const Integers integers;
  const auto shifted =
      hn::ShiftLeftSame(hn::And(codes, hn::Set(integers, 0x7f)), static_cast<int>(format.shift()));
  const Vector as_normal =
      hn::BitCast(Floats(), hn::Add(shifted, hn::Set(integers, static_cast<int>(format.rebias()))));
  const Vector as_subnormal =
      hn::Sub(hn::Add(as_normal, as_normal), hn::Set(Floats(), format.least_normal()));
  return hn::CopySignToAbs(hn::Min(as_normal, as_subnormal), hn::BitCast(Floats(), hn::ShiftLeft<24>(codes)));
}

// `kLoads` vectors of a row's elements. A byte of several codes gives each to a sum of its own, where it lies
// in the byte; they are scaled and interleaved once, at the end.
template <Precision kPrecision, int kLoads>
class Panel {
 public:
  static constexpr int kBits = bits_of(kPrecision);
  static constexpr int kPhases = larger(8 / kBits, 1);
  static constexpr Index kLoadBytes = kLanes * larger(kBits / 8, 1);
  static constexpr Index kLoadColumns = kLanes * kPhases;

  HWY_INLINE Panel() {
    for (Vector& sum : sums_) {
      sum = hn::Zero(Floats());
    }
  }

  HWY_INLINE void add(const std::byte* row, Index offset, float weight, const Fp8& fp8) {
    Vector factor = hn::Set(Floats(), weight);
    if constexpr (is_integer(kPrecision)) {
      biases_ = hn::MulAdd(factor, widen(hn::Set(Shorts(), RowCoding::read<std::uint16_t>(row, 1))), biases_);
      factor = hn::Mul(factor, widen(hn::Set(Shorts(), RowCoding::read<std::uint16_t>(row, 0))));
    }
#pragma GCC unroll 8
    for (int i = 0; i < kLoads * kPhases; ++i) {
      sums_[i] =
          hn::MulAdd(factor, values(row + offset + i / kPhases * kLoadBytes, i % kPhases, fp8), sums_[i]);
    }
  }

  HWY_INLINE void store(float factor, float* to) const {
    std::array<Vector, kPhases> parts;
#pragma GCC unroll 8
    for (int load = 0; load < kLoads; ++load, to += kLoadColumns) {
#pragma GCC unroll 4
      for (int phase = 0; phase < kPhases; ++phase) {
        const Vector unit = hn::Set(Floats(), 1 / static_cast<float>(1U << (phase * kBits)));
        parts[phase] =
            hn::Mul(hn::MulAdd(sums_[load * kPhases + phase], unit, biases_), hn::Set(Floats(), factor));
      }
      if constexpr (kPhases == 4) {
        hn::StoreInterleaved4(parts[0], parts[1], parts[2], parts[3], Floats(), to);
      } else if constexpr (kPhases == 2) {
        hn::StoreInterleaved2(parts[0], parts[1], Floats(), to);
      } else {
        hn::StoreU(parts[0], Floats(), to);
      }
    }
  }

 private:
  static HWY_INLINE Vector values(const std::byte* from, int phase, const Fp8& fp8) {
    if constexpr (kPrecision == Precision::fp32) {
      return load_loose<Floats>(from);
    } else if constexpr (kPrecision == Precision::fp16) {
      return widen(load_loose<Shorts>(from));
    } else if constexpr (kPrecision == Precision::fp8) {
      return decode_fp8(load_bytes(from), fp8);
    } else if constexpr (kPrecision == Precision::int8) {
      return hn::ConvertTo(Floats(), load_bytes(from));
    } else {
      const auto mask = hn::Set(Integers(), ((1 << kBits) - 1) << (phase * kBits));
      return hn::ConvertTo(Floats(), hn::And(load_bytes(from), mask));
    }
  }

  std::array<Vector, static_cast<std::size_t>(kLoads) * kPhases> sums_;
  Vector biases_ = hn::Zero(Floats());
};

HWY_INLINE void prefetch(const std::byte* row, Index begin, Index end) {
  if (row == nullptr) {
    return;
  }
  for (Index byte = begin; byte < end - 1; byte += kLine) {
    __builtin_prefetch(row + byte);
  }
  __builtin_prefetch(row + end - 1);
}

void put(const BagLookup& job, Index row, Extent columns, const float* values) {
  std::byte* to = job.out + row * job.pitch + columns.begin * size_of(job.type);
  if (job.type == OutputType::fp32) {
    std::memcpy(to, values, columns.size() * sizeof(float));
    return;
  }
  Index done = 0;
  // Elsewhere, Highway does not round to the nearest.
#if HWY_TARGET <= HWY_AVX2
  for (; job.type == OutputType::fp16 && done + kLanes <= columns.size(); done += kLanes) {
    const auto halves = hn::BitCast(Shorts(), hn::DemoteTo(Halves(), hn::LoadU(Floats(), values + done)));
    hn::StoreU(halves, Shorts(), reinterpret_cast<std::uint16_t*>(to) + done);
  }
#endif
  for (; done < columns.size(); ++done) {
    job.put(row, columns.begin + done, values[done]);
  }
}

// Pools as many columns from `first` on as fit one panel, and returns how many that were.
template <Precision kPrecision, int kLoads = kPanelVectors / Panel<kPrecision, 1>::kPhases>
HWY_INLINE Index pool_panel(const BagLookup& job, const Found& found, Index row, Index first) {
  using Sums = Panel<kPrecision, kLoads>;
  const RowCoding coding = job.table.coding;
  if constexpr (kLoads > 1) {
    if (coding.dim - first <= (kLoads - 1) * Sums::kLoadColumns) {
      return pool_panel<kPrecision, kLoads - 1>(job, found, row, first);
    }
  }
  const Index offset = header_bytes(kPrecision) + first * Sums::kBits / 8;
  const Index end = smaller(offset + kLoads * Sums::kLoadBytes, coding.bytes());
  const Extent positions = job.positions_of(row);
  Sums sums;
  for (Index position = positions.begin; position < positions.end; ++position) {
    prefetch(found[position + kRowsAhead], first == 0 ? 0 : offset, end);
    if (const std::byte* stored = found[position]) {
      sums.add(stored, offset, job.weight_at(position), coding.fp8);
    }
  }
  std::array<float, kLoads * Sums::kLoadColumns> values;
  sums.store(job.factor_for(positions), values.data());
  const Index columns = smaller(count_of(values), coding.dim - first);
  put(job, row, {first, first + columns}, values.data());
  return columns;
}

template <Precision kPrecision>
void pool_rows(const BagLookup& job, const Found& found, Extent rows) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index first = 0; first < job.table.coding.dim;) {
      first += pool_panel<kPrecision>(job, found, row, first);
    }
  }
}

Found find_rows(const BagLookup& job, Extent positions) {
  thread_local std::vector<const std::byte*> rows;
  rows.assign(positions.size() + kRowsAhead, nullptr);
  const Remap::View& remap = job.table.remap;
  if (remap.kind == Remap::Kind::hash) {
    for (Index position = positions.begin; position < positions.end; ++position) {
      __builtin_prefetch(remap.entries.from(2 * remap.first_slot(job.indices[position])).data);
    }
  }
  const std::byte** next = rows.data();
  for (Index position = positions.begin; position < positions.end; ++position) {
    *next++ = job.table.address_of(job.row_at(position));
  }
  for (Index i = 0; i < kRowsAhead; ++i) {
    prefetch(rows[i], 0, job.table.coding.bytes());
  }
  return {rows.data(), positions.begin};
}

}  // namespace

void pool_tasks(const BagLookup& shared, Extent tasks) {
  const BagLookup job = shared;  // A copy cannot alias what the loops write.
  const Extent rows{job.rows_of(tasks.begin).begin, job.rows_of(tasks.end - 1).end};
  if (rows.size() == 0) {
    return;
  }
  const Found found =
      find_rows(job, {job.positions_of(rows.begin).begin, job.positions_of(rows.end - 1).end});
  switch (job.table.coding.precision) {
    case Precision::fp32:
      pool_rows<Precision::fp32>(job, found, rows);
      break;
    case Precision::fp16:
      pool_rows<Precision::fp16>(job, found, rows);
      break;
    case Precision::fp8:
      pool_rows<Precision::fp8>(job, found, rows);
      break;
    case Precision::int8:
      pool_rows<Precision::int8>(job, found, rows);
      break;
    case Precision::int4:
      pool_rows<Precision::int4>(job, found, rows);
      break;
    case Precision::int2:
      pool_rows<Precision::int2>(job, found, rows);
      break;
  }
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(pool_tasks);

void detail::look_up_bags_cpu(Device& device, std::span<const BagLookup> lookups) {
  constexpr Index kGrain = 128;
  Parts<const BagLookup*> parts;
  for (const BagLookup& lookup : lookups) {
    parts.add(lookup.tasks(), &lookup);
  }
  parallel_ranges(device, parts, kGrain, [](const BagLookup* lookup, Index begin, Index end) {
    HWY_DYNAMIC_DISPATCH(pool_tasks)(*lookup, {begin, end});
  });
}

}  // namespace shoal
#endif
