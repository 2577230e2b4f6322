#include "shoal/engine/serving/table_export.h"

#include <algorithm>
#include <bit>

#include "shoal/framework/error.h"
#include "shoal/io/events/spool.h"

namespace shoal {
namespace {

constexpr Index kHeldWorthBytes = Index{4} << 20;

struct Cut {
  std::uint64_t least = 0;
  Index kept = 0;
};

// The `wanted`-th largest of the numbers, found a digit at a time, and how many are at least as large.
Cut cut_at(const Spool& numbers, Index wanted) {
  constexpr int kDigitBits = 16;
  constexpr Index kAtOnce = Index{1} << 16;
  Cut cut;
  Index ties = 0;
  std::vector<std::int64_t> piece;
  for (int shift = 64 - kDigitBits; shift >= 0; shift -= kDigitBits) {
    std::vector<Index> counts(std::size_t{1} << kDigitBits);
    for (Index first = 0; first < numbers.size(); first += kAtOnce) {
      piece.resize(std::min(kAtOnce, numbers.size() - first));
      numbers.read(first, piece);
      for (const std::int64_t number : piece) {
        if (const std::uint64_t digit = (static_cast<std::uint64_t>(number) ^ cut.least) >> shift;
            digit < counts.size()) {
          ++counts[digit];
        }
      }
    }
    std::uint64_t digit = counts.size() - 1;
    for (; cut.kept + counts[digit] < wanted; --digit) {
      cut.kept += counts[digit];
    }
    cut.least |= digit << shift;
    ties = counts[digit];
  }
  cut.kept += ties;
  return cut;
}

std::span<const float> weights_of(const TableRows& rows, Index row, Index dim) {
  return std::span(rows.weights).subspan(row * dim, dim);
}

}  // namespace

TableExport::TableExport(const CheckpointReader& checkpoint, const TableSchema& table, Choices choices)
    : checkpoint_(checkpoint),
      choices_(std::move(choices)),
      coding_{static_cast<std::int32_t>(table.dim), choices_.precision} {
  require(
      coding_.fills_whole_bytes(),
      "table '{}' has width {}, but {} needs a multiple of {}; give it another, as in --precision {}=int8",
      table.name, table.dim, name_of(coding_.precision), 8 / bits_of(coding_.precision), table.name);
  stored_ = {.name = table.name,
             .precision = static_cast<Index>(coding_.precision),
             .dim = table.dim,
             .rows = checkpoint.rows(table.name),
             .trained_rows = checkpoint.rows(table.name),
             .row_bytes = coding_.bytes()};
  choices_.keeps_names = choices_.keeps_names && table.has_names;
}

// The bits of numbers that are not negative rise with them. Most counts are tied, and the norm then decides.
std::uint64_t TableExport::worth_of(const TableRows& rows, Index row) const {
  double squares = 0;
  for (const double weight : weights_of(rows, row, coding_.dim)) {
    squares += weight * weight;
  }
  const auto of_norm = std::bit_cast<std::uint64_t>(squares);
  if (choices_.keep_by == KeepBy::norm) {
    return of_norm;
  }
  return std::uint64_t{std::bit_cast<std::uint32_t>(static_cast<float>(rows.counts[row]))} << 32U |
         of_norm >> 31U;
}

bool TableExport::stays(const TableRows& rows, Index row) const {
  return least_worth_ == 0 || worth_of(rows, row) >= least_worth_;
}

void TableExport::each_block(const std::function<void(const TableRows&)>& take) const {
  checkpoint_.read_rows(
      stored_.name, [this](Id id) { return !choices_.only || choices_.only->contains(id); }, take);
}

void TableExport::find_least_worth(DataCache& scratch) {
  Spool worths(scratch, kHeldWorthBytes);
  each_block([&](const TableRows& rows) {
    std::vector<std::int64_t> piece(rows.ids.size());
    for (Index row = 0; row < count_of(piece); ++row) {
      piece[row] = static_cast<std::int64_t>(worth_of(rows, row));
    }
    worths.append(piece);
  });
  // 0.07 of 100 is a little above 7 in binary.
  const double wanted = std::ceil(choices_.keep * static_cast<double>(worths.size()) * (1 - 1e-15));
  const Cut cut = cut_at(worths, static_cast<Index>(wanted));
  least_worth_ = cut.least;
  stored_.rows = cut.kept;
}

void TableExport::survey(DataCache& scratch) {
  if (choices_.keep < 1 && !choices_.only && stored_.rows > 0) {
    find_least_worth(scratch);
  }
  const bool is_fp8 = coding_.precision == Precision::fp8;
  if (!is_fp8 && !choices_.keeps_names && !choices_.only) {
    return;
  }
  Index name_bytes = 0;
  stored_.rows = 0;
  each_block([&](const TableRows& rows) {
    for (Index row = 0; row < count_of(rows.ids); ++row) {
      if (!stays(rows, row)) {
        continue;
      }
      ++stored_.rows;
      name_bytes += choices_.keeps_names ? count_of(rows.names[row]) : 0;
      for (const float weight : weights_of(rows, row, coding_.dim)) {
        largest_ = std::max(largest_, is_fp8 ? std::abs(weight) : 0);
      }
    }
  });
  stored_.name_bytes = choices_.keeps_names ? std::optional(name_bytes) : std::nullopt;
}

StoredTable TableExport::write(ModelWriter& model, Fp8 fp8) const {
  const RowCoding coding{coding_.dim, coding_.precision, fp8};
  require(largest_ <= fp8.largest_written(), "table '{}' has a weight of size {}, and fp8 ends at {}",
          stored_.name, largest_, fp8.largest_written());
  StoredTable stored = stored_;
  stored.fp8_exponent_bits = fp8.exponent_bits;
  stored.fp8_exponent_bias = fp8.bias;
  model.add_table(stored, [&](const ModelWriter::Append& append) {
    each_block([&](const TableRows& rows) {
      PackedRows packed;
      packed.bytes.reserve(rows.ids.size() * coding.bytes());
      for (Index row = 0; row < count_of(rows.ids); ++row) {
        if (!stays(rows, row)) {
          continue;
        }
        packed.ids.push_back(rows.ids[row]);
        if (choices_.keeps_names) {
          packed.names.push_back(rows.names[row]);
        }
        packed.bytes.resize(packed.bytes.size() + coding.bytes());
        try {
          coding.encode(weights_of(rows, row, coding.dim),
                        std::as_writable_bytes(std::span(packed.bytes)).last(coding.bytes()).data());
        } catch (const InputError& error) {
          refuse("table '{}', id {}: {}; export it as fp32", stored.name, rows.ids[row], error.what());
        }
      }
      append(packed);
    });
  });
  return stored;
}

}  // namespace shoal
