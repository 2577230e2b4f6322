// The features of an event log's tokens: the log's further columns, and those of side files.
#pragma once

#include "shoal/io/events/event_format.h"
#include "shoal/io/events/event_values.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/side/side_table.h"

namespace shoal {

// Consecutive tokens of one user. For a side on `next_item`, one more event follows them.
struct TokenRun {
  Id user = 0;
  Events events;
  Index candidates = 0;  // So many last ones show only what is known ahead.
};

class EventFeatures {
 public:
  // Reads the files of the format's sides. Numbers are standardised by `saved` or else by those files.
  explicit EventFeatures(const RowFormat& format, const RowFinisher::MomentsOf& saved = {});
  EventFeatures(const EventFeatures&) = delete;
  EventFeatures& operator=(const EventFeatures&) = delete;
  ~EventFeatures() = default;

  std::span<const SideTable> sides() const { return sides_; }
  // Of the files.
  const NumberStatistics& statistics() const { return statistics_; }

  // Replaces the rows of `block`, which this made before or which is empty, with one for each token.
  void describe(std::span<const TokenRun> runs, RowBlock& block) const;

  // About the side files, and about those of the distinct users and items that they lack.
  std::vector<std::string> warnings(std::span<const Id> users, std::span<const Id> items) const;

 private:
  RowFormat format_;
  EventValues values_;
  std::vector<SideTable> sides_;
  NumberStatistics statistics_;
  RowFinisher finisher_;
};

}  // namespace shoal
