// A log's events, grouped by user. Each user's are on one rank, and every rank knows where.
#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/framework/batch_share.h"
#include "shoal/io/events/event_format.h"
#include "shoal/io/events/spool.h"

namespace shoal {

// Where the splits begin among a user's events. Those before `validation` are for training.
struct SplitMarks {
  std::int32_t validation = 0;
  std::int32_t test = 0;
};

// Consecutive events of one user.
struct EventRange {
  Id user = 0;
  Index first = 0;  // Among the events of the rank that has them.
  std::int32_t count = 0;
  std::int32_t owner = 0;
};

class EventStore {
 public:
  struct User {
    EventRange events;
    SplitMarks marks;
  };

  // Events are `width` words each.
  EventStore(Communicator& ranks, DataCache& cache, Index memory_bytes, Index width);

  void add_user(Id user, const Events& events, SplitMarks marks);
  // Collective. Comes between adding and all that follows.
  void seal();

  // Of all ranks. Users are ascending.
  const std::vector<User>& users() const { return users_; }
  Index events() const { return events_; }
  Index spilled_bytes() const { return spilled_bytes_; }
  // Equal logs agree, in any format and on any ranks.
  std::uint64_t fingerprint() const { return fingerprint_; }
  // Collective. What runs with fingerprints of version 1 compare. All events pass through the first rank.
  std::uint64_t chained_fingerprint() const;

  // Of a user that this rank has, or of one that the log lacks. They lie in `words`.
  Events read(Id user, std::vector<std::int64_t>& words) const;

  // Collective, with the same ranges and holders on every rank. Returns the events of the ranges that this
  // rank is to hold, in their order. They lie in `words`.
  std::vector<Events> fetch(std::span<const EventRange> ranges, std::span<const int> holders,
                            std::vector<std::int64_t>& words) const;
  // The same, where a holder is a share, and all its ranks get the range.
  std::vector<Events> fetch(std::span<const EventRange> ranges, std::span<const int> holders,
                            const Replicas& replicas, std::vector<std::int64_t>& words) const;

 private:
  void append(const EventRange& range, std::vector<std::int64_t>& words) const;

  Communicator& ranks_;
  Spool spool_;
  Index width_;
  std::vector<User> users_;
  Index events_ = 0;
  Index spilled_bytes_ = 0;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace shoal
