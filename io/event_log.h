// Reads a log of (user, item, time) events from Parquet or from delimited text, plain or compressed.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// The order of a user's events that share a time.
enum class Ties : std::uint8_t { shuffle, file_order };

struct EventLogFormat {
  // A header name, or a column number from 1 in decimal. Empty: found from the header or the layout.
  std::string user_column;
  std::string item_column;
  std::string time_column;
  std::string delimiter;          // Empty: found from the file.
  std::optional<bool> header;     // Unset: found from the file.
  std::optional<bool> multiline;  // As in RowFormat.
  Ties ties = Ties::shuffle;
  std::uint64_t seed = 0;  // Of the shuffle of ties.
};

// Events grouped by user and, for each user, oldest first.
struct EventLog {
  std::vector<Id> users;                           // Ascending.
  std::vector<Index> offsets{0};                   // User u has events [offsets[u], offsets[u + 1]).
  std::vector<Id> items;                           // For each event.
  std::vector<std::int64_t> times;                 // For each event, in seconds.
  std::vector<Id> catalogue;                       // The distinct items, ascending.
  std::unordered_map<Id, std::string> item_names;  // The spelling of each item whose id is a hash of text.
  std::uint64_t fingerprint = 0;      // Of users, offsets, items and times: equal logs in any format agree.
  std::vector<std::string> warnings;  // What was read but looks like a mistake. For the caller to print.
};

// `patterns` are file names or globs. Bad input is an InputError that names the file, line and cause.
EventLog read_event_log(const std::vector<std::string>& patterns, const EventLogFormat& format);

}  // namespace shoal
