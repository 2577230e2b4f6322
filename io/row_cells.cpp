#include "shoal/io/row_cells.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/ids.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
  };
  while (!text.empty() && is_blank(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && is_blank(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

bool strip_pair(std::string_view& text, char open, char close) {
  const bool is_enclosed = text.size() >= 2 && text.front() == open && text.back() == close;
  if (is_enclosed) {
    text = text.substr(1, text.size() - 2);
  }
  return is_enclosed;
}

// False for NaN.
bool fits_float(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max();
}

[[noreturn]] void refuse_label(const std::string& shown) {
  refuse("{} is not a label; write 0 or 1, or false or true, or set the column's positive_from", shown);
}

}  // namespace

std::optional<double> truth_value(std::string_view text) {
  constexpr std::array<std::string_view, 8> kWords{"false", "true", "no", "yes", "f", "t", "n", "y"};
  const auto* word = std::ranges::find(kWords, lower_case(text));
  return word == kWords.end() ? std::nullopt : std::optional<double>((word - kWords.begin()) % 2);
}

ListEntries::ListEntries(std::string_view cell, std::string_view separator)
    : rest_(cell), separator_(separator), in_brackets_(strip_pair(rest_, '[', ']')) {}

std::optional<std::string_view> ListEntries::next() {
  while (!rest_.empty()) {
    const std::size_t size = std::min(rest_.find(separator_), rest_.size());
    std::string_view entry = trimmed(rest_.substr(0, size));
    rest_.remove_prefix(std::min(size + separator_.size(), rest_.size()));
    if (in_brackets_ && !strip_pair(entry, '\'', '\'')) {
      strip_pair(entry, '"', '"');
    }
    if (!entry.empty()) {
      return entry;
    }
  }
  return std::nullopt;
}

CellReader::CellReader(const RowFormat& format, const ColumnSpec& spec, const RowReading& reading,
                       RowNotes* notes, Locator where)
    : spec_(spec),
      times_(reading.times),
      has_decimal_comma_(format.decimal_mark == RowFormat::DecimalMark::comma ||
                         reading.decimal_commas.contains(spec.key())),
      surveys_decimals_(notes != nullptr && format.decimal_mark == RowFormat::DecimalMark::automatic),
      notes_(notes),
      where_(std::move(where)) {
  for (const std::string& text : spec.missing) {
    if (const std::optional<ParsedId> parsed = parse_id(text)) {
      missing_ids_.push_back(parsed->id);
    }
    if (const std::optional<ParsedNumber> parsed = parse_number(text); parsed && fits_float(parsed->value)) {
      missing_numbers_.push_back(static_cast<float>(parsed->value));
    }
  }
}

std::optional<double> CellReader::written_number(std::string_view text) {
  const std::optional<ParsedNumber> parsed = parse_number(text);
  if (!parsed) {
    return std::nullopt;
  }
  if (spec_.type == Type::label && !spec_.positive_from) {
    // A thousand is no label, so "1,000" and "1.000" are both 1.
    return std::min(parsed->value, parsed->with_decimal_comma);
  }
  if (surveys_decimals_ && parsed->form != DecimalForm::none) {
    if (decimals_ == nullptr) {
      decimals_ = &notes_->decimals[spec_.key()];
    }
    decimals_->add(text, parsed->form, where_);
  }
  return has_decimal_comma_ ? parsed->with_decimal_comma : parsed->value;
}

float CellReader::number(std::string_view cell) {
  cell = trimmed(cell);
  if (cell.empty() || std::ranges::find(spec_.missing, cell) != spec_.missing.end()) {
    return number(kMissing);
  }
  std::optional<double> value = written_number(cell);
  if (!value) {
    value = looks_missing(cell) ? kMissing : truth_value(cell);
  }
  const bool may_be_missing = spec_.type == Type::number || spec_.type == Type::bucket;
  if (value && (may_be_missing || !std::isnan(*value))) {
    return number(*value);
  }
  if (spec_.type == Type::label && !spec_.positive_from) {
    refuse_label(excerpt(cell));
  }
  refuse("{} is not a number{}", excerpt(cell),
         may_be_missing ? "; if it marks a missing one, list it in the column's `missing`" : "");
}

float CellReader::number(double value) const {
  if (std::isnan(value)) {
    require(spec_.type == Type::number || spec_.type == Type::bucket, "the cell is empty");
    return kMissing;
  }
  require(fits_float(value), "{} is not a finite number in fp32", value);
  const auto single = static_cast<float>(value);
  if (spec_.positive_from) {
    return single >= *spec_.positive_from ? 1 : 0;
  }
  if (spec_.type == Type::label) {
    if (value != 0 && value != 1) {
      refuse_label(fmt::format("\"{}\"", value));
    }
    return std::abs(single);
  }
  require(spec_.type != Type::weight || value >= 0, "the weight {} is negative", value);
  return std::ranges::find(missing_numbers_, single) == missing_numbers_.end() ? single : kMissing;
}

void CellReader::check_text_id(std::string_view text) {
  const bool is_odd = has_odd_letter(text);
  if (is_odd) {
    require_one_line(text);
  }
  if (notes_ == nullptr) {
    return;
  }
  const bool is_missing = looks_missing(text);
  if ((is_missing || (is_odd && looks_rounded(text))) && !notes_->oddities.contains(spec_.key())) {
    notes_->oddities[spec_.key()] = fmt::format(
        "{}: the {} {} {}", where_(), spec_.name, excerpt(text),
        is_missing ? "is an id like any other; if it marks a missing one, list it in the column's `missing`"
                   : "looks rounded by a spreadsheet, which merges ids; export the column as text");
  }
}

std::optional<Id> CellReader::id(std::string_view cell) {
  const std::optional<ParsedId> parsed = parse_id(cell);
  if (!parsed || !id(parsed->id)) {
    return std::nullopt;
  }
  if (parsed->is_hashed) {
    check_text_id(cell);
  }
  return parsed->id;
}

std::optional<Id> CellReader::id(std::int64_t value) {
  return std::ranges::find(missing_ids_, value) == missing_ids_.end() ? std::optional(value) : std::nullopt;
}

std::optional<Id> CellReader::id(std::uint64_t value) {
  const bool fits = value <= static_cast<std::uint64_t>(std::numeric_limits<Id>::max());
  return fits ? id(static_cast<Id>(value)) : id(std::to_string(value));
}

std::int64_t CellReader::time(std::string_view cell) {
  const ParsedTime parsed = parse_time(cell);
  if (notes_ != nullptr) {
    notes_->times.add(cell, parsed, where_);
  }
  return times_.of(parsed).seconds;
}

void CellReader::append_entry(std::string_view entry, RowColumn& column) {
  std::string_view text = entry;
  std::optional<double> weight;
  if (const std::string& separator = spec_.weight_separator; !separator.empty()) {
    const std::size_t place = entry.rfind(separator);
    if (place == std::string_view::npos || place == 0) {
      refuse("the entry {} is not an id, {} and a weight", excerpt(entry), excerpt(separator));
    }
    weight = written_number(trimmed(entry.substr(place + separator.size())));
    if (!weight || !fits_float(*weight)) {
      refuse("the weight of the entry {} is not a finite number", excerpt(entry));
    }
    text = trimmed(entry.substr(0, place));
  }
  if (const std::optional<Id> found = id(text)) {
    column.ids.push_back(*found);
    if (weight) {
      column.weights.push_back(static_cast<float>(*weight));
    }
  }
}

void CellReader::append_list(std::string_view cell, RowColumn& column) {
  if (std::ranges::find(spec_.missing, cell) != spec_.missing.end()) {
    return;
  }
  ListEntries entries(cell, spec_.separator);
  while (const std::optional<std::string_view> entry = entries.next()) {
    append_entry(*entry, column);
  }
}

}  // namespace shoal
