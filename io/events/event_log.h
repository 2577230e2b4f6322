// Reads a log of (user, item, time) events of any size and order, from Parquet or from delimited text, and
// groups it by user across ranks.
#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/io/events/event_format.h"
#include "shoal/io/stream/data_cache.h"

namespace shoal {

// What one rank may take for events.
struct EventMemory {
  static constexpr Index kUsualBytes = Index{1} << 30;

  DataCache& cache;  // For what does not fit.
  Index bytes = kUsualBytes;

  // Grouping takes five of these at the most, the training log two and a test log one.
  Index eighth() const { return bytes / 8; }
};

// The same on every rank.
struct LogSummary {
  ItemNames item_names;
  std::vector<std::string> warnings;  // What was read but looks like a mistake. For the caller to print.
  bool has_times = true;              // Lists need none, and then all times are 0.
  Index spilled_bytes = 0;            // While grouping, by all ranks.
  Precedents precedents;              // For other logs. Only the first rank has all of them.
};

// Collective. `patterns` are file names or globs. Each user is taken on one rank, which depends only on their
// id and the number of ranks. Bad input is an InputError that names the file, line and cause.
LogSummary read_event_log(Communicator& ranks, const std::vector<std::string>& patterns,
                          const EventLogFormat& format, const EventMemory& memory, const TakeUser& take);

// Goes through a log in the order of its files, on the calling rank alone. It reads no cell's meaning.
void echo_event_log(const std::vector<std::string>& patterns, const EventLogFormat& format,
                    const EchoEvent& echo);

}  // namespace shoal
