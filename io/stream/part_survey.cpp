#include "shoal/io/stream/part_survey.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/parquet/parquet_rows.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr Index kRunRows = 1024;
constexpr Index kLinesBetweenMarks = 128;
constexpr Index kMostBytesBetweenMarks = Index{32} << 10;
constexpr Index kProbeBytes = Index{8} << 10;
constexpr int kMostGuesses = 64;

// Gathers what an index needs of rows that are decoded into one block.
class Tally {
 public:
  explicit Tally(const RowFormat& format)
      : format_(format), block_(format.empty_block()), statistics_(format) {}

  template <class Decode>
  void add(Index place, const Decode& decode) {
    const Index before = rows();
    decode(block_, &index_.notes);
    if (rows() > before && (index_.marks.empty() || index_.marks.back().place != place)) {
      index_.marks.push_back({place, before});
    }
    if (block_.rows >= kRunRows) {
      flush();
    }
  }

  FileIndex finish() && {
    flush();
    index_.statistics.append({index_.rows(), std::move(statistics_)});
    return std::move(index_);
  }

 private:
  Index rows() const { return index_.rows() + block_.rows; }

  void flush() {
    index_.hash.add(block_);
    statistics_.add(format_, block_);
    block_.clear();
  }

  const RowFormat& format_;
  RowBlock block_;
  NumberStatistics statistics_;
  FileIndex index_;
};

// The start of the first line after `from`, if the text shows it.
std::optional<std::size_t> next_line(std::string_view text, std::size_t from) {
  const std::size_t end = text.find_first_of("\r\n", from);
  if (end == std::string_view::npos || text.substr(end) == "\r") {
    return std::nullopt;
  }
  return end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

bool reads_well(const TextRows& rows, const RowFormat& format, std::string_view text) {
  RowBlock block = format.empty_block();
  RowNotes notes;
  try {
    rows.parse(text.substr(0, rows.whole_rows(text, 1).bytes), 1, {}, block, &notes);
  } catch (const InputError&) {
    return false;
  }
  return notes.skipped_rows == 0 && block.rows > 0;
}

}  // namespace

Index guess_row_start(SourceText& source, const RowFormat& format, Index cut, Index reach) {
  std::string probe;
  std::optional<std::size_t> first;
  for (const Index size : {std::min(kProbeBytes, reach), reach}) {
    if (!first) {
      source.read({cut, std::min(cut + size, source.size())}, probe);
      first = next_line(probe, 0);
    }
  }
  if (!first) {
    return cut;
  }
  // From inside a cell of several lines, the text is unlikely to read as good rows.
  std::optional<std::size_t> guess = probe.find('"') == std::string::npos ? std::nullopt : first;
  for (int tried = 0; guess && tried < kMostGuesses; ++tried, guess = next_line(probe, *guess)) {
    if (reads_well(source.rows(), format, std::string_view(probe).substr(*guess))) {
      return cut + static_cast<Index>(*guess);
    }
  }
  return cut + static_cast<Index>(*first);
}

TextPart::TextPart(SourceText& source, Extent bytes)
    : rows_(source.rows()), bytes_(bytes), ends_file_(bytes.end == source.size()) {
  source.read(bytes, text_);
  line_breaks_ = count_line_breaks(text_);
  if (!ends_file_) {
    text_ += ' ';  // Shows that no LF follows a CR at the end.
  }
}

TextSpan TextPart::next_piece(std::string_view rest, Index line) const {
  const Index usual = kLinesBetweenMarks * (bytes_.size() / (line_breaks_ + 1) + 1);
  for (auto size = static_cast<std::size_t>(std::min(usual, kMostBytesBetweenMarks));; size *= 2) {
    if (size >= rest.size()) {
      return ends_file_ ? TextSpan{rest.size(), count_line_breaks(rest)} : rows_.whole_rows(rest, line);
    }
    if (const TextSpan piece = rows_.whole_rows(rest.substr(0, size), line); piece.bytes > 0) {
      return piece;
    }
  }
}

TextPart::Findings TextPart::survey(const RowFormat& format, const RowReading& reading,
                                    Index first_line) const {
  Tally tally(format);
  std::string_view rest = text_;
  Index byte = bytes_.begin;
  Index line = first_line;
  for (TextSpan piece = next_piece(rest, line); piece.bytes > 0; piece = next_piece(rest, line)) {
    tally.add(byte, [&](RowBlock& block, RowNotes* notes) {
      rows_.parse(rest.substr(0, piece.bytes), line, reading, block, notes);
    });
    rest.remove_prefix(piece.bytes);
    byte += static_cast<Index>(piece.bytes);
    line += piece.lines;
  }
  return {std::move(tally).finish(), byte, line};
}

FileIndex survey_group(const ParquetRows& file, Index group, const RowFormat& format,
                       const RowReading& reading) {
  Tally tally(format);
  for (ParquetGroup rows(file, group, reading); rows.left() > 0;) {
    tally.add(group, [&](RowBlock& block, RowNotes* notes) { rows.decode(kRunRows, block, notes); });
  }
  return std::move(tally).finish();
}

}  // namespace shoal
