// Tells from a sample what kind of data some files hold, and what each column is for.
#pragma once

#include "shoal/io/events/event_format.h"
#include "shoal/io/guess/column_guess.h"

namespace shoal {

struct EventPlaces {
  std::size_t user = 0;  // From 0.
  std::size_t item = 0;
  std::size_t time = 0;
};

struct DataGuess {
  std::vector<ColumnGuess> columns;

  // The column to predict, from 0. It is a label, or else a number.
  std::optional<std::size_t> target;
  // Set if the columns can be read as an event log, whether or not there is a target.
  std::optional<EventPlaces> events;
  // Why there is no target, unless the data are an event log.
  std::string doubt;
  bool has_bad_labels = false;        // Some are missing, or neither 0 nor 1.
  std::vector<std::string> warnings;  // About the choice of the target.

  bool is_event_log() const { return !target && doubt.empty(); }
};

// `label` is a name, a number from 1, or empty. Refuses one that is not there, or that cannot be predicted.
DataGuess guess_data(const DataSample& sample, const std::string& label = {});

// What a job's `from` must say to mean this column: its name where that is enough, or else its number.
std::string source_of(const DataSample& sample, std::size_t place);

// For messages and comments: its name in quotes, or "column 3".
std::string shown_name(const DataSample& sample, std::size_t place);

EventLogFormat event_format(const DataSample& sample, const EventPlaces& places,
                            const std::string& delimiter);

}  // namespace shoal
