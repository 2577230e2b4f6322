#include "shoal/io/stream/row_files.h"

#include <algorithm>
#include <bit>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/stream/range_reader.h"

namespace shoal {
namespace {

// Such runs had only labels, ids, lists and times.
RandomKey with_row(RandomKey hash, const RowBlock& raw, Index row) {
  for (const RowColumn& column : raw.columns) {
    if (column.kind == Field::Kind::times) {
      hash = hash.with(0).with(column.times[row]);
    } else if (column.kind == Field::Kind::numbers) {
      hash = hash.with(0).with(std::bit_cast<std::int32_t>(column.numbers[row]));
    } else {
      const Extent bag{column.offsets[row], column.offsets[row + 1]};
      hash = hash.with(bag.size());
      for (Index entry = bag.begin; entry < bag.end; ++entry) {
        hash = hash.with(column.ids[entry]);
      }
      for (Index entry = bag.begin; column.weighted && entry < bag.end; ++entry) {
        hash = hash.with(std::bit_cast<std::int32_t>(column.weights[entry]));
      }
    }
  }
  return hash;
}

// Statistics are taken of whole blocks, and these read nothing else.
void keep_numbers(RowBlock& raw, Extent rows) {
  for (RowColumn& column : raw.columns) {
    const Index width = count_of(column.numbers) / raw.rows;
    column.numbers.resize(rows.end * width);
    column.numbers.erase(column.numbers.begin(), column.numbers.begin() + rows.begin * width);
  }
  raw.rows = rows.size();
}

}  // namespace

RowFiles::RowFiles(Readers& readers, const std::vector<std::string>& patterns, RowFormat format,
                   const Precedents& precedents)
    : format_(std::move(format)),
      sources_(open_sources(readers, patterns, format_)),
      pass_(make_first_pass(readers, sources_, format_, {})),
      first_pass_bytes_(pass_.decoded_bytes),
      shelf_(format_) {
  RowNotes notes = pass_.whole.notes;
  notes.follow(precedents);
  reading_ = notes.settle(pass_.whole.rows());
  // Only the end of the first pass tells how some cells are meant.
  if (reading_ != RowReading{}) {
    pass_ = make_first_pass(readers, sources_, format_, reading_);
    first_pass_bytes_ += pass_.decoded_bytes;
  }
  for (const std::vector<Mark>& marks : pass_.marks) {
    first_rows_.push_back(rows() + marks.back().row);
  }
  note_files_without_rows();
  note_inherited_commas();
  std::ranges::copy(pass_.whole.notes.warnings(), std::back_inserter(warnings_));
  std::ranges::copy(pass_.warnings, std::back_inserter(warnings_));
}

void RowFiles::note_files_without_rows() {
  std::vector<std::string> empty;
  for (std::size_t file = 0; file < sources_.files.size(); ++file) {
    if (first_rows_[file] == first_rows_[file + 1]) {
      empty.push_back(printable(sources_.files[file].path));
    }
  }
  files_with_rows_ = count_of(sources_.files) - count_of(empty);
  if (!empty.empty()) {
    warnings_.push_back(empty.size() == 1 ? fmt::format("{} has no rows", empty.front())
                                          : fmt::format("{} files have no rows, the first being {}",
                                                        empty.size(), empty.front()));
    require(rows() > 0, "{}", warnings_.back());
  }
}

// A file with commas between its cells seldom has them as its decimal mark.
void RowFiles::note_inherited_commas() {
  const bool has_commas = std::ranges::any_of(
      sources_.files, [](const SourceFile& file) { return file.layout && file.layout->delimiter == ","; });
  for (const auto& [column, survey] : pass_.whole.notes.decimals) {
    if (has_commas && reading_.decimal_commas.contains(column) && !survey.shown_comma()) {
      warnings_.push_back(fmt::format(
          R"(data.columns.{}: 1.234 is read as 1234, as in the training files; if these have a decimal point, set data.decimal_mark = ".")",
          column));
    }
  }
}

Precedents RowFiles::precedents() const {
  Precedents precedents = pass_.whole.notes.precedents();
  if (const SourceFile& first = sources_.files.front(); first.layout) {
    precedents[kTrainedWidth] = static_cast<Index>(first.layout->width);
  }
  return precedents;
}

std::uint64_t RowFiles::fingerprint() const {
  return RandomKey(pass_.whole.hash.value).bits64(rows());
}

std::vector<Stretch> RowFiles::stretches(Extent rows) const {
  std::vector<Stretch> result;
  const auto add = [&](Index begin, Index end, bool is_group) {
    const Extent part{std::max(begin, rows.begin), std::min(end, rows.end)};
    if (part.size() <= 0) {
      return;
    }
    if (is_group || result.empty() || result.back().is_group) {
      result.push_back({part, is_group});
    }
    result.back().rows.end = part.end;
  };
  for (std::size_t file = 0; file < sources_.files.size(); ++file) {
    const Index first = first_rows_[file];
    if (sources_.files[file].kind != SourceFile::Kind::parquet) {
      add(first, first_rows_[file + 1], false);
      continue;
    }
    const std::vector<Mark>& marks = pass_.marks[file];
    for (std::size_t group = 0; group + 1 < marks.size(); ++group) {
      add(first + marks[group].row, first + marks[group + 1].row, true);
    }
  }
  return result;
}

NumberStatistics RowFiles::statistics(Readers& readers, Index rows) const {
  constexpr Index kTextRowsInTask = 65536;
  NumberStatistics total(format_);
  const StatisticsTrail::Part known = pass_.whole.statistics.within(rows);
  total.merge(known.statistics);
  if (total.empty() || known.rows == rows) {
    return total;
  }
  std::vector<Extent> tasks;
  for (const auto& [stretch, is_group] : stretches({known.rows, rows})) {
    const Index most = is_group ? stretch.size() : kTextRowsInTask;
    for (Index first = stretch.begin; first < stretch.end; first += most) {
      tasks.push_back({first, std::min(first + most, stretch.end)});
    }
  }
  const std::vector<std::string> parts = readers.share(count_of(tasks), [&](Index task) {
    NumberStatistics part(format_);
    RangeReader(*this).read(tasks[task], [&](RowBlock& raw, Extent wanted) {
      keep_numbers(raw, wanted);
      part.add(format_, raw);
    });
    return part.serialized();
  });
  for (const std::string& part : parts) {
    total.merge(NumberStatistics::from_serialized(part));
  }
  return total;
}

std::uint64_t chained_fingerprint(const RowFiles& files) {
  RandomKey hash(0);
  RangeReader(files).read({0, files.rows()}, [&](const RowBlock& raw, Extent wanted) {
    for (Index row = wanted.begin; row < wanted.end; ++row) {
      hash = with_row(hash, raw, row);
    }
  });
  return hash.bits64(files.rows());
}

}  // namespace shoal
