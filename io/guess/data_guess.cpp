#include "shoal/io/guess/data_guess.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/io/decimals.h"
#include "shoal/io/events/event_columns.h"
#include "shoal/io/guess/column_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/row_header.h"
#include "shoal/io/text.h"
#include "shoal/io/value_kinds.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;
using Places = std::vector<std::size_t>;

std::size_t place_of_label(const DataSample& sample, const std::string& label) {
  const std::vector<std::string_view> names = names_of(sample);
  if (is_column_number(label)) {
    const Index number = short_number(label);
    require(number >= 1 && number <= count_of(names), "--label {}: the columns of {} are numbered 1 to {}",
            label, sample.name, names.size());
    return number - 1;
  }
  require(sample.has_header, "--label {}: {} has no header; give a number from 1", excerpt(label),
          sample.name);
  const Places places = columns_named(names, label);
  require(!places.empty(), "--label {}: {} has no such column, only {}", excerpt(label), sample.name,
          listed(names));
  require(places.size() == 1, "--label {}: {} has several such columns; give a number from 1", excerpt(label),
          sample.name);
  return places.front();
}

bool has_two_numbers(const ColumnGuess& column) {
  return column.numbers.size() == 2 && column.width == 1 && column.spec.type != Type::id_list;
}

// The first value that is neither 0 nor 1, in a column that has next to none.
std::optional<std::string> rare_other_than_bits(const SampledColumn& column) {
  constexpr Index kValuesForEachOther = 100;
  const auto is_other = [](const std::string& value) {
    const std::optional<ParsedNumber> parsed = parse_number(value);
    return parsed ? parsed->value != 0 && parsed->value != 1 : !truth_value(value) && !looks_missing(value);
  };
  const Index others = std::ranges::count_if(column.values, is_other);
  const bool are_rare = others > 0 && others * kValuesForEachOther <= count_of(column.values);
  return are_rare && !column.is_list() ? std::optional(*std::ranges::find_if(column.values, is_other))
                                       : std::nullopt;
}

bool holds_bits(const DataSample& sample, const DataGuess& guess, std::size_t place) {
  const ColumnGuess& column = guess.columns[place];
  return column.is_binary() || (!column.numbers.empty() && rare_other_than_bits(sample.columns[place]));
}

// Those with the surest name among the columns that could be labels.
Places named_labels(const DataSample& sample, const DataGuess& guess) {
  Places places;
  std::optional<int> best;
  for (std::size_t place = 0; place < guess.columns.size(); ++place) {
    const std::optional<int> rank = label_rank(sample.columns[place].name);
    const bool fits = holds_bits(sample, guess, place) || has_two_numbers(guess.columns[place]);
    if (rank && fits && (!best || *rank <= *best)) {
      places.resize(rank == best ? places.size() : 0);
      places.push_back(place);
      best = rank;
    }
  }
  return places;
}

Places unnamed_labels(const DataSample& sample, const DataGuess& guess) {
  // Click logs without a header start with their label.
  if (!sample.has_header && holds_bits(sample, guess, 0)) {
    return {0};
  }
  Places places;
  for (std::size_t place = 0; place < guess.columns.size(); ++place) {
    const ColumnGuess& column = guess.columns[place];
    if (column.is_binary() && has_two_numbers(column) && column.missing_rows == 0) {
      places.push_back(place);
    }
  }
  return places;
}

// A column that is named like a label but holds other values may still be what its owner wants predicted.
Places with_named_rivals(const DataSample& sample, Places places) {
  for (std::size_t place = 0; place < sample.columns.size() && !places.empty(); ++place) {
    if (label_rank(sample.columns[place].name)) {
      places.push_back(place);
    }
  }
  return places;
}

std::optional<EventPlaces> usual_event_places(const DataSample& sample, const DataGuess& guess) {
  std::vector<std::string_view> names = names_of(sample);
  if (!sample.has_header || counts_from_zero(names)) {
    const bool fits = (names.size() == 3 || names.size() == 4) && !guess.columns.front().is_binary();
    return fits ? std::optional(EventPlaces{0, 1, names.size() - 1}) : std::nullopt;
  }
  std::optional<EventPlaces> places;
  try {
    // Visitors who have not signed in have no user, but may have a session.
    do {
      const EventColumns found = find_event_columns(names, sample.name, {});
      places = EventPlaces{found.user, found.item, found.time};
      names[found.user] = "-";
    } while (10 * guess.columns[places->user].missing_rows > sample.rows());
  } catch (const InputError&) {
    return places;
  }
  return places;
}

std::optional<EventPlaces> find_events(const DataSample& sample, const DataGuess& guess) {
  const std::optional<EventPlaces> places = usual_event_places(sample, guess);
  if (!places) {
    return std::nullopt;
  }
  const auto is_single = [&](std::size_t place) {
    return guess.columns[place].unreadable.empty() && guess.columns[place].spec.type != Type::id_list;
  };
  // The reader names the line of a bad time further down.
  const std::vector<std::string>& times = sample.columns[places->time].values;
  const bool has_times = !times.empty() && as_time(times.front()) && !guess.columns[places->time].is_binary();
  return has_times && is_single(places->user) && is_single(places->item) ? places : std::nullopt;
}

void make_target(const DataSample& sample, std::size_t place, DataGuess& guess) {
  ColumnGuess& column = guess.columns[place];
  const std::vector<double>& numbers = column.numbers;
  require(
      !numbers.empty() && column.width == 1 && column.spec.type != Type::id_list && column.unreadable.empty(),
      "--label: {} of {} cannot be predicted, as it does not hold one number or truth value a row",
      shown_name(sample, place), sample.name);
  const bool has_stars = numbers.size() <= 11 && numbers.front() >= 0 && numbers.back() == 5;
  column.spec = {.type = Type::label, .missing = column.spec.missing};
  guess.has_bad_labels = column.missing_rows > 0;
  if (numbers.size() == 1) {
    guess.warnings.push_back(fmt::format("{} is {} in every sampled row; shuffle files that are sorted by it",
                                         shown_name(sample, place), numbers.front()));
  }
  const std::optional<std::string> other = rare_other_than_bits(sample.columns[place]);
  // Without both, the rare values are the very thing to predict.
  const bool has_strays =
      other && std::ranges::binary_search(numbers, 0) && std::ranges::binary_search(numbers, 1);
  if (has_strays && numbers.front() == 0 && numbers.back() > 1) {
    column.spec.positive_from = 1;
    guess.warnings.push_back(
        fmt::format("{} is nearly always 0 or 1, so the job takes values like \"{}\" for 1",
                    shown_name(sample, place), numbers.back()));
  } else if (has_strays) {
    guess.has_bad_labels = true;
    guess.warnings.push_back(
        fmt::format("{} is nearly always 0 or 1, so the job skips rows where it is like {}",
                    shown_name(sample, place), excerpt(*other)));
  } else if (has_two_numbers(column) && !column.is_binary()) {
    column.spec.positive_from = static_cast<float>(numbers.back());
  } else if (has_stars) {
    column.spec.positive_from = 4;
  } else if (!column.is_binary()) {
    column.spec.type = Type::number;
  }
  column.left_out.clear();
  guess.target = place;
}

void mark_roles_of_rows(const DataSample& sample, DataGuess& guess) {
  bool has_weight = false;
  for (std::size_t place = 0; place < guess.columns.size(); ++place) {
    ColumnGuess& column = guess.columns[place];
    const std::string& name = sample.columns[place].name;
    if (place == guess.target) {
      continue;
    }
    const bool could_weigh =
        !column.numbers.empty() && column.numbers.front() >= 0 && column.missing_rows == 0;
    if (label_rank(name) && holds_bits(sample, guess, place)) {
      column.spec = {.type = Type::label};
      column.left_out = "another outcome, which may give the label away";
    } else if (names_a_weight(name) && could_weigh && column.width == 1 && !std::exchange(has_weight, true)) {
      column.spec = {.type = Type::weight};
    }
  }
}

void mark_roles_of_events(DataGuess& guess) {
  for (ColumnGuess& column : guess.columns) {
    column.left_out = "an event has only a user, an item and a time";
  }
  const auto [user, item, time] = *guess.events;
  for (const std::size_t place : {user, item, time}) {
    guess.columns[place].spec = {.type = place == time ? Type::time : Type::id};
    guess.columns[place].left_out.clear();
  }
}

std::string doubt_about(const DataSample& sample, const Places& candidates) {
  if (candidates.empty()) {
    return "no column holds only 0 and 1, and there is no user, item and time of an event log";
  }
  constexpr std::size_t kMostShown = 6;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < candidates.size() && i < kMostShown; ++i) {
    names.push_back(shown_name(sample, candidates[i]));
  }
  return fmt::format("it could be {}{}", fmt::join(names, " or "),
                     candidates.size() > kMostShown ? ", or others" : "");
}

}  // namespace

DataGuess guess_data(const DataSample& sample, const std::string& label) {
  DataGuess guess;
  for (const SampledColumn& column : sample.columns) {
    guess.columns.push_back(guess_column(column, sample.is_whole));
  }
  guess.events = find_events(sample, guess);
  Places candidates = label.empty() ? named_labels(sample, guess) : Places{place_of_label(sample, label)};
  if (candidates.empty() && guess.events) {
    mark_roles_of_events(guess);
    return guess;
  }
  if (candidates.empty()) {
    candidates = with_named_rivals(sample, unnamed_labels(sample, guess));
    if (candidates.size() == 1 && (sample.has_header || candidates.front() > 0)) {
      guess.warnings.push_back(
          fmt::format("{} is taken for the label, as the only column of 0 and 1; --label names another",
                      shown_name(sample, candidates.front())));
    }
  }
  if (candidates.size() == 1) {
    make_target(sample, candidates.front(), guess);
  } else {
    guess.doubt = doubt_about(sample, candidates);
  }
  mark_roles_of_rows(sample, guess);
  return guess;
}

std::string source_of(const DataSample& sample, std::size_t place) {
  const std::string& name = sample.columns[place].name;
  const bool is_enough = !name.empty() && !is_column_number(name) && name.find("..") == std::string::npos &&
                         is_utf8(name) && columns_named(names_of(sample), name).size() == 1;
  return is_enough ? name : std::to_string(place + 1);
}

std::string shown_name(const DataSample& sample, std::size_t place) {
  const std::string& name = sample.columns[place].name;
  return name.empty() ? fmt::format("column {}", place + 1) : excerpt(name);
}

EventLogFormat event_format(const DataSample& sample, const EventPlaces& places,
                            const std::string& delimiter) {
  if (!sample.has_header) {
    return {.delimiter = delimiter};
  }
  return {.user_column = source_of(sample, places.user),
          .item_column = source_of(sample, places.item),
          .time_column = source_of(sample, places.time),
          .delimiter = delimiter,
          .header = true};
}

}  // namespace shoal
