#include "shoal/io/events/event_values.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "shoal/comm/lists.h"
#include "shoal/framework/error.h"
#include "shoal/io/ids.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

// Only the whole log tells whether "1,234" has a decimal comma, so a word holds both readings until then.
struct Readings {
  float usual = 0;
  float with_decimal_comma = 0;
};

std::int64_t word_of(float usual, float with_decimal_comma) {
  return std::bit_cast<std::int64_t>(Readings{usual, with_decimal_comma});
}

float blank_of(Type type) {
  if (type == Type::label || type == Type::weight) {
    return type == Type::weight ? 1 : 0;
  }
  return std::numeric_limits<float>::quiet_NaN();
}

std::int64_t bit_of(std::size_t source) {
  return static_cast<std::int64_t>(std::uint64_t{1} << source);
}

bool names_an_action(const ColumnSpec& spec) {
  return !spec.positive.empty() || spec.positive_bits != 0;
}

}  // namespace

EventValues::EventValues(const RowFormat& format) : format_(format) {
  for (const ColumnSpec& spec : format.columns) {
    if (spec.is_decoded()) {
      has_ids_ = has_ids_ || !spec.is_numeric();
      for (const std::string& from : spec.from) {
        sources_.push_back({&spec, from});
      }
    }
  }
}

void EventValues::settle(const RowReading& reading, std::int64_t* words) const {
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    if (const ColumnSpec& spec = *sources_[source].spec; spec.is_numeric()) {
      const auto readings = std::bit_cast<Readings>(words[source]);
      const bool has_comma = reading.decimal_commas.contains(spec.key());
      words[source] = word_of(has_comma ? readings.with_decimal_comma : readings.usual, 0);
    }
  }
}

void EventValues::append(const std::int64_t* words, bool is_candidate, RowBlock& raw) const {
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    const ColumnSpec& spec = *sources_[source].spec;
    RowColumn& column = raw.columns[&spec - format_.columns.data()];
    const bool is_shown = !is_candidate || !spec.is_outcome;
    if (spec.is_numeric()) {
      column.numbers.push_back(is_shown ? std::bit_cast<Readings>(words[source]).usual : blank_of(spec.type));
      continue;
    }
    if (is_shown && (words[sources_.size()] & bit_of(source)) != 0) {
      column.ids.push_back(words[source]);
    }
    column.offsets.push_back(count_of(column.ids));
  }
}

ValueReader::ValueReader(const RowFormat& format, RowNotes& notes, const Locator& where) : values_(format) {
  for (const EventValues::Source& source : values_.sources()) {
    actions_seen_.emplace_back(source.spec->positive.size());
    readers_.emplace_back(format, *source.spec, RowReading{}, &notes, where);
    readers_of_commas_.emplace_back(format, *source.spec, RowReading{{}, {source.spec->key()}}, nullptr,
                                    where);
  }
}

bool ValueReader::is_positive_action(std::size_t source, std::string_view cell) {
  const ColumnSpec& spec = *values_.sources()[source].spec;
  if (spec.positive_bits == 0) {
    const auto found = std::ranges::find(spec.positive, without_point_zero(cell));
    if (found != spec.positive.end()) {
      ++actions_seen_[source][found - spec.positive.begin()];
    }
    return found != spec.positive.end();
  }
  const std::optional<ParsedId> mask = parse_id(cell);
  if (!mask || mask->is_hashed || mask->id < 0) {
    refuse("{} is not a mask of bits; write a whole number from 0", excerpt(cell));
  }
  return (mask->id & spec.positive_bits) != 0;
}

std::vector<std::string> ValueReader::warn_of_unseen_actions(Communicator& ranks) const {
  std::vector<std::string> warnings;
  for (std::size_t source = 0; source < actions_seen_.size(); ++source) {
    const ColumnSpec& spec = *values_.sources()[source].spec;
    for (std::size_t action = 0; action < spec.positive.size(); ++action) {
      if (sum_over(ranks, actions_seen_[source][action]) == 0) {
        warnings.push_back(fmt::format("{}: no event has {}; check its spelling and case",
                                       spec.job_key("positive"), excerpt(spec.positive[action])));
      }
    }
  }
  return warnings;
}

void ValueReader::read(std::size_t source, std::string_view cell, std::int64_t* words) {
  const ColumnSpec& spec = *values_.sources()[source].spec;
  if (!spec.constant) {
    store(source, cell, words);
    return;
  }
  store(source, cell.empty() ? *spec.constant : cell, words);
  const std::int64_t given = words[source];
  store(source, *spec.constant, words);
  if (words[source] != given) {
    refuse_other_than_constant(spec);
  }
}

void ValueReader::store(std::size_t source, std::string_view cell, std::int64_t* words) {
  const ColumnSpec& spec = *values_.sources()[source].spec;
  if (names_an_action(spec)) {
    const float label = is_positive_action(source, cell) ? 1 : 0;
    words[source] = word_of(label, label);
  } else if (spec.is_numeric()) {
    const float usual = readers_[source].number(cell);
    const bool has_mark = cell.find_first_of(".,") != std::string_view::npos;
    words[source] = word_of(usual, has_mark ? readers_of_commas_[source].number(cell) : usual);
  } else {
    const std::optional<Id> id = readers_[source].id(cell);
    const std::size_t presence = values_.sources().size();
    words[presence] = id ? words[presence] | bit_of(source) : words[presence] & ~bit_of(source);
    words[source] = id.value_or(0);
  }
}

void ValueReader::read(std::size_t source, double value, std::string_view as_text, std::int64_t* words) {
  const ColumnSpec& spec = *values_.sources()[source].spec;
  if (!spec.is_numeric() || names_an_action(spec) || spec.constant) {
    read(source, as_text, words);
    return;
  }
  const float number = readers_[source].number(value);
  words[source] = word_of(number, number);
}

}  // namespace shoal
