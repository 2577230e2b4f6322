// The further columns of an event log, as the words of its events.
#pragma once

#include <deque>

#include "shoal/comm/communicator.h"
#include "shoal/io/row_cells.h"

namespace shoal {

// An event has a word for each source. If any is an id, one more has a bit for each id that is there, since
// no id is reserved.
class EventValues {
 public:
  static constexpr Index kMostSources = 64;

  struct Source {
    const ColumnSpec* spec;
    std::string_view from;
  };

  // The format must outlive it.
  explicit EventValues(const RowFormat& format);

  const std::vector<Source>& sources() const { return sources_; }
  Index words() const { return count_of(sources_) + (has_ids_ ? 1 : 0); }

  // Keeps the reading of each number that the whole log has settled on.
  void settle(const RowReading& reading, std::int64_t* words) const;
  // Adds an event to these columns of a raw block. A candidate shows only those that are known ahead.
  void append(const std::int64_t* words, bool is_candidate, RowBlock& raw) const;

 private:
  const RowFormat& format_;
  std::vector<Source> sources_;
  bool has_ids_ = false;
};

// Fills an event's words. A bad cell is an InputError that gives the cause but no place.
class ValueReader {
 public:
  // The format and the notes must outlive it.
  ValueReader(const RowFormat& format, RowNotes& notes, const Locator& where);

  const EventValues& values() const { return values_; }

  void read(std::size_t source, std::string_view cell, std::int64_t* words);
  // For a number that a file stores as one, and whose decimal mark is thus beyond doubt.
  void read(std::size_t source, double value, std::string_view as_text, std::int64_t* words);

  // Collective. Names each entry of a label's `positive` that no rank has read.
  std::vector<std::string> warn_of_unseen_actions(Communicator& ranks) const;

 private:
  void store(std::size_t source, std::string_view cell, std::int64_t* words);
  bool is_positive_action(std::size_t source, std::string_view cell);

  EventValues values_;
  std::vector<std::vector<Index>> actions_seen_;  // For each source, and each entry of its `positive`.
  std::deque<CellReader> readers_;
  std::deque<CellReader> readers_of_commas_;
};

}  // namespace shoal
