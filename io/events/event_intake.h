// Takes the cells of the events that one rank reads, from files of any format.
#pragma once

#include <array>

#include "shoal/io/events/event_format.h"
#include "shoal/io/events/event_values.h"
#include "shoal/io/events/user_buckets.h"

namespace shoal {

// What reading notices, apart from the events.
struct LogFindings {
  RowNotes notes;
  ItemNames item_names;
  Precedents places;  // Of the first file's user, item and time, if further columns go by number.
  Index timeless_events = 0;
  Index events_unlike_ratings = 0;  // By their times.

  // An InputError, which names no file, if another text has this id.
  void name_item(Id item, std::string_view text);
};

// A cell that is set stays so for the events that follow. A bad one is an InputError that names no place.
class EventIntake {
 public:
  // An event's cells. Those of its values follow.
  enum Role : std::uint8_t { kUser, kItem, kTime, kFirstValue };
  static constexpr std::array<std::string_view, kFirstValue> kNouns{"user", "item", "time"};

  EventIntake(const EventLogFormat& format, UserBuckets& buckets);
  // One that only passes the cells on.
  EventIntake(const EventLogFormat& format, EchoEvent echo);
  EventIntake(const EventIntake&) = delete;
  EventIntake& operator=(const EventIntake&) = delete;
  ~EventIntake() = default;

  // Parts are text files and row groups, numbered through the whole log.
  void begin_part(Index part);
  // Of a file's user, item and time. Refuses other places than the format's precedents have, since its
  // numbers would then mean other columns.
  void take_places(const std::array<std::size_t, kFirstValue>& places, const std::string& file);
  // `where` is called only while cells are set.
  void locate_by(Locator where) { where_ = std::move(where); }

  void set(std::size_t role, std::string_view cell);
  void set_real(std::size_t role, double value, std::string_view as_text);
  void set_id(std::size_t role, Id id);
  void set_no_time();
  // One from a list keeps its place among the events of its time.
  void add_event(bool is_from_list = false);

  Index events() const { return events_; }
  const EventLogFormat& format() const { return format_; }
  bool is_id(std::size_t role) const;
  bool is_copied(std::size_t role) const;
  bool is_outcome(std::size_t role) const;
  // Like "the user".
  std::string describe(std::size_t role) const;
  // Only the first warning about a subject is kept.
  void warn(const std::string& subject, std::string warning);
  const ValueReader& values() const { return values_; }
  LogFindings& findings() { return findings_; }

 private:
  Id id_of(std::size_t role, std::string_view cell);
  void check_text_id(std::size_t role, std::string_view text);

  const EventLogFormat& format_;
  UserBuckets* buckets_ = nullptr;
  EchoEvent echo_;
  std::vector<std::string> echoed_;
  LogFindings findings_;
  Locator where_;
  ValueReader values_;
  RawEvent event_;
  bool has_time_ = true;
  std::vector<std::int64_t> record_;
  Index events_ = 0;
};

}  // namespace shoal
