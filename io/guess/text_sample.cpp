// Finds the table in a text file by its shape alone.
#include <algorithm>
#include <filesystem>
#include <map>

#include "shoal/framework/error.h"
#include "shoal/io/delimited_reader.h"
#include "shoal/io/guess/column_names.h"
#include "shoal/io/guess/data_sample.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_header.h"
#include "shoal/io/text_source.h"
#include "shoal/io/value_kinds.h"

namespace shoal {
namespace {

// Those that decide where the table begins, and whether it has a header.
constexpr Index kFirstRows = 200;
constexpr std::size_t kFirstBytes = std::size_t{8} << 20U;

struct Row {
  std::vector<std::string> cells;
  std::size_t filled = 0;  // Up to the last cell that is not empty.
  std::string where;

  explicit Row(const DelimitedReader& reader)
      : cells(reader.cells().begin(), reader.cells().end()),
        filled(filled_width(reader.cells())),
        where(reader.where()) {}
};

using Rows = std::span<const Row>;

bool has_value(const Row& row) {
  return std::ranges::any_of(row.cells, is_value);
}

// The first row that fills the table's width, if it is all words above a row with values. Then anything may
// stand above it, as training finds such a header by its names.
std::optional<std::size_t> plain_header(Rows rows, std::size_t usual) {
  std::size_t widest = 0;
  for (const Row& row : rows) {
    widest = std::max(widest, row.cells.size() == usual ? row.filled : 0);
  }
  for (std::size_t place = 0; place <= kMostTitleRows && place + 1 < rows.size(); ++place) {
    if (rows[place].filled == widest && !has_value(rows[place]) && has_value(rows[place + 1])) {
      return place;
    }
    if (rows[place].filled == widest) {
      break;
    }
  }
  return std::nullopt;
}

Rows without_titles(Rows rows) {
  std::map<std::size_t, Index> rows_of_width;
  std::size_t widest = 0;
  std::size_t usual = 0;
  for (const Row& row : rows) {
    widest = std::max(widest, row.filled);
    if (++rows_of_width[row.cells.size()] >= rows_of_width[usual]) {
      usual = row.cells.size();
    }
  }
  if (const std::optional<std::size_t> header = plain_header(rows, usual)) {
    return rows.subspan(*header);
  }
  const auto is_title = [&](const Row& row) {
    const bool is_lone = row.filled == 1 && (widest > 1 || row.cells.front().starts_with('#'));
    return !is_value(row.cells.front()) && (is_lone || row.cells.size() < usual - 1);
  };
  for (int skipped = 0; skipped < kMostTitleRows && rows.size() > 1 && is_title(rows.front()); ++skipped) {
    rows = rows.subspan(1);
  }
  return rows;
}

// A header has words above columns of numbers, dates or truth values. Where all columns are text, its cells
// occur nowhere below.
bool starts_with_header(Rows rows) {
  const std::vector<std::string>& first = rows.front().cells;
  Index words_above_values = 0;
  Index values = 0;
  bool recurs = false;
  for (std::size_t place = 0; place < first.size(); ++place) {
    if (first[place].empty() || looks_missing(first[place])) {
      continue;
    }
    Index values_below = 0;
    Index words_below = 0;
    for (const Row& row : rows.subspan(1)) {
      const std::string_view cell = place < row.cells.size() ? std::string_view(row.cells[place]) : "";
      if (!cell.empty() && !looks_missing(cell) && row.cells != first) {
        ++(is_value(cell) ? values_below : words_below);
        recurs = recurs || cell == first[place];
      }
    }
    // "y" is both a truth value and the name of a label.
    const bool is_label = label_rank(first[place]).has_value() && !recurs;
    if (is_label && values_below > words_below) {
      return true;
    }
    values += is_value(first[place]) ? 1 : 0;
    words_above_values += !is_value(first[place]) && values_below > 10 * words_below ? 1 : 0;
  }
  return words_above_values > 0 ? words_above_values >= values : values == 0 && !recurs;
}

class TextSampler {
 public:
  TextSampler(const DelimitedReader& reader, Rows rows)
      : sample_{.name = reader.name(), .delimiter = reader.delimiter()} {
    const std::vector<std::string_view> first(rows.front().cells.begin(), rows.front().cells.end());
    sample_.has_header = counts_from_zero(first) || starts_with_header(rows);
    sample_.columns.resize(sample_.has_header ? rows.front().filled : first.size());
    if (sample_.has_header) {
      header_ = rows.front().cells;
      for (std::size_t place = 0; place < sample_.columns.size(); ++place) {
        sample_.columns[place].name = header_[place];
      }
    }
  }

  void add(const Row& row) {
    const std::size_t width = sample_.columns.size();
    if (row.cells == header_) {
      return;
    }
    if (row.cells.size() < width || row.filled > width) {
      if (sample_.warnings.empty()) {
        sample_.warnings.push_back(
            fmt::format("{}: the row has {} cells, not {}, so training would refuse it", row.where,
                        row.cells.size(), width));
      }
      return;
    }
    for (std::size_t place = 0; place < width; ++place) {
      SampledColumn& column = sample_.columns[place];
      if (!row.cells[place].empty()) {
        column.values.push_back(row.cells[place]);
      }
      column.end_cell();
      sample_.bytes += count_of(row.cells[place]) + Index{sizeof(std::string)};
    }
  }

  DataSample& sample() { return sample_; }

 private:
  DataSample sample_;
  std::vector<std::string> header_;
};

}  // namespace

DataSample sample_text(const std::string& path, const std::string& delimiter, const SampleLimit& limit) {
  DelimitedReader reader(open_text(path), delimiter);
  std::vector<Row> first_rows;
  while (count_of(first_rows) < kFirstRows && reader.through_row().bytes < kFirstBytes && reader.next()) {
    first_rows.emplace_back(reader);
  }
  if (first_rows.empty()) {
    return {};
  }
  const Rows table = without_titles(first_rows);
  TextSampler sampler(reader, table);
  DataSample& sample = sampler.sample();
  for (const Row& row : table) {
    sampler.add(row);
  }
  // Rows that are passed over must not keep it reading either.
  const auto has_enough = [&] {
    return limit.is_reached_by(sample) || static_cast<Index>(reader.through_row().bytes) > limit.bytes;
  };
  while (reader.next()) {
    if (has_enough()) {
      sample.is_whole = false;
      break;
    }
    sampler.add(Row(reader));
  }

  sample.rows_at_least = sample.rows();
  std::error_code error;
  const auto stored = static_cast<double>(std::filesystem::file_size(path, error));
  if (!sample.is_whole && !error) {
    const double parts = std::max(stored / static_cast<double>(reader.through_row().bytes), 1.0);
    sample.rows_at_least = static_cast<Index>(parts * static_cast<double>(sample.rows()));
  }
  return std::move(sample);
}

}  // namespace shoal
