// The side features of an event log's tokens.
#pragma once

#include "shoal/io/event_log.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/side/side_table.h"

namespace shoal {

// What a side's `on` may name, for each token of a batch.
struct TokenIds {
  std::vector<Id> users;
  std::vector<Id> items;
  std::vector<Id> next_items;

  void clear();
  // `events` has a sample's history and then the item that follows it.
  void append(Id user, std::span<const Id> events);
};

class EventFeatures {
 public:
  // Reads the files of the format's sides. Numbers are standardised by `saved` or else by those files.
  explicit EventFeatures(const RowFormat& format, const RowFinisher::MomentsOf& saved = {});

  std::span<const SideTable> sides() const { return sides_; }
  // Of the files.
  const NumberStatistics& statistics() const { return statistics_; }

  // Replaces the rows of `block`, which this made before or which is empty, with one for each token.
  void describe(const TokenIds& tokens, RowBlock& block) const;

  // About the side files, and about the users and items of the logs that they lack.
  std::vector<std::string> warnings(std::span<const EventLog* const> logs) const;

 private:
  RowFormat format_;
  std::vector<SideTable> sides_;
  NumberStatistics statistics_;
  RowFinisher finisher_;
};

}  // namespace shoal
