#include "shoal/io/delimited_reader.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{1} << 18U;
constexpr int kSampleRows = 100;

// The most common width above one among the first rows, and how many rows have it.
struct Agreement {
  Index rows = 0;
  Index width = 0;
  bool has_decimal_commas = false;  // Decides between the comma and the semicolon of 1;2,5.
  auto operator<=>(const Agreement&) const = default;
};

bool is_plain_number(std::string_view cell) {
  return cell.find_first_not_of("+-.,0123456789") == std::string_view::npos &&
         std::ranges::count(cell, ',') <= 1;
}

Agreement agreement_under(const char* delimiter, std::string_view text) {
  RowSplitter splitter(delimiter);
  std::map<Index, Index> rows_of_width;
  Agreement best;
  for (int row = 0; row < kSampleRows && !text.empty(); ++row) {
    const RowSplitter::Result result = splitter.split(text);
    if (result.status != RowSplitter::Status::row) {
      break;
    }
    text.remove_prefix(result.size);
    const Index width = count_of(splitter.cells());
    if (width > 1) {
      const bool has_decimal_commas =
          delimiter == std::string_view(";") && std::ranges::all_of(splitter.cells(), is_plain_number);
      best = std::max(best, Agreement{++rows_of_width[width], width, has_decimal_commas});
    }
  }
  return best;
}

std::string guess_delimiter(std::string_view text) {
  std::string guess = ",";
  Agreement best;
  for (const char* candidate : {"::", "\t", ",", ";", "|"}) {
    const Agreement agreement = agreement_under(candidate, text);
    if (agreement > best) {
      best = agreement;
      guess = candidate;
    }
  }
  // Titles and date-times hold spaces too, so these win only by a wide margin.
  return agreement_under(" ", text).rows > 2 * best.rows ? " " : guess;
}

}  // namespace

DelimitedReader::DelimitedReader(std::unique_ptr<ByteSource> text, const std::string& delimiter)
    : source_(std::move(text)) {
  while (lines_end_ == 0 && !source_ended_) {
    refill();
  }
  const std::string declared = take_separator_line();
  if (!delimiter.empty()) {
    // A shell and a TOML literal string both leave \t as two characters.
    splitter_ = RowSplitter(delimiter == "\\t" ? "\t" : delimiter);
  } else {
    splitter_ = RowSplitter(declared.empty() ? guess_delimiter(whole_lines()) : declared);
  }
}

std::string DelimitedReader::take_separator_line() {
  const std::string_view text = whole_lines();
  const std::size_t line_size = text.find_first_of("\r\n");
  std::string_view line = text.substr(0, line_size);
  if (line.size() > 2 && line.starts_with('"') && line.ends_with('"')) {
    line = line.substr(1, line.size() - 2);
  }
  constexpr std::string_view kPrefix = "sep=";
  if (line.size() <= kPrefix.size() || lower_case(line.substr(0, kPrefix.size())) != kPrefix) {
    return {};
  }
  // A spreadsheet pads the line to the width of the table.
  const char separator = line[kPrefix.size()];
  if (line.find_first_not_of(separator, kPrefix.size()) != std::string_view::npos) {
    return {};
  }
  begin_ += line_size + (text.substr(line_size).starts_with("\r\n") ? 2 : 1);
  ++next_line_;
  return {separator};
}

void DelimitedReader::refill() {
  const std::size_t kept = end_ - begin_;
  if (kept > kLongestRow + 1) {
    refuse("{}: the row is longer than the limit of 1 MiB; is a quote left open, or is this not text?",
           where());
  }
  buffer_.resize(std::max(buffer_.size(), kept + kBlockBytes));
  std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
  const std::size_t count = source_->read(std::span(buffer_).subspan(kept, kBlockBytes));
  buffer_offset_ += begin_;
  begin_ = 0;
  end_ = kept + count;
  source_ended_ = count < kBlockBytes;
  if (source_ended_) {
    buffer_[end_++] = '\n';
  }
  // A CR in the last byte may be half of a CRLF.
  const std::string_view settled(buffer_.data(), end_ - (buffer_[end_ - 1] == '\r' ? 1 : 0));
  const std::size_t last_break = settled.find_last_of("\r\n");
  lines_end_ = last_break == std::string_view::npos ? 0 : last_break + 1;
}

bool DelimitedReader::next() {
  using Status = RowSplitter::Status;
  for (;;) {
    line_ = next_line_;
    row_offset_ = buffer_offset_ + begin_;
    if (begin_ == lines_end_) {
      if (source_ended_) {
        return false;
      }
      refill();
      continue;
    }
    const RowSplitter::Result result = splitter_.split(whole_lines());
    if (result.status == Status::zero_byte) {
      refuse("{}: found a zero byte, so the file is damaged or is not text", where());
    }
    if (result.status == Status::open_quote && !source_ended_) {
      refill();
      continue;
    }
    if (result.status != Status::row) {
      refuse("{}: a quote opens and is not closed at the end of its cell", where());
    }
    if (result.size > kLongestRow) {
      refuse("{}: the row is longer than the limit of 1 MiB", where());
    }
    begin_ += result.size;
    next_line_ += result.lines;
    if (!std::ranges::all_of(cells(), &std::string_view::empty)) {
      return true;
    }
  }
}

std::string DelimitedReader::where() const {
  return fmt::format("{}, line {}", name(), line_);
}

}  // namespace shoal
