// What a first pass over files of rows notices, apart from the values.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "shoal/io/decimals.h"
#include "shoal/io/time_survey.h"

namespace shoal {

// How cells with two readings are meant. A first pass uses the default. If its notes settle on another
// reading, its values were wrong, but its rows were the same ones.
struct RowReading {
  TimeReading times;
  std::set<std::string> decimal_commas;  // Columns, by name.

  bool operator==(const RowReading&) const = default;
};

// What the training rows showed of their decimal marks and dates, as counters of a checkpoint. Other rows are
// read alike where they show nothing themselves.
using Precedents = std::map<std::string, std::int64_t>;

// Among them: the columns of the first text file.
constexpr const char* kTrainedWidth = "reading.width";

struct RowNotes {
  TimeSurvey times;
  std::map<std::string, DecimalSurvey> decimals;  // By column.
  std::map<std::string, std::string> oddities;    // The first warning about each column or other subject.
  Index skipped_rows = 0;
  std::string first_skipped;  // Its place and its fault.

  // `fault` begins with the row's place.
  void skip_row(std::string_view fault);
  // `later` is about rows that follow these.
  void merge(const RowNotes& later);

  Precedents precedents() const;
  // Ignores other counters.
  void follow(const Precedents& precedents);

  // For the notes of all the files, which gave `kept_rows`. An InputError if a meaning is still open, or if
  // more rows were skipped than kept.
  RowReading settle(Index kept_rows) const;
  // For the user: what was skipped, and what was read but looks like a mistake.
  std::vector<std::string> warnings() const;

  std::string serialized() const;
  // An InputError if the text is damaged.
  static RowNotes from_serialized(std::string_view packed);
};

}  // namespace shoal
