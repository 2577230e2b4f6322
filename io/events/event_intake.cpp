#include "shoal/io/events/event_intake.h"

#include "shoal/framework/error.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr unsigned kBitsWithinPart = 38;

bool could_be_rating(Timestamp time) {
  return time.seconds >= 0 && time.seconds <= 10;
}

}  // namespace

void LogFindings::name_item(Id item, std::string_view text) {
  const std::string& known = item_names.try_emplace(item, text).first->second;
  if (known != text) {
    refuse("{} and {} differ, but both have the id {}; rename one", excerpt(text), excerpt(known), item);
  }
}

EventIntake::EventIntake(const EventLogFormat& format, UserBuckets& buckets)
    : EventIntake(format, EchoEvent()) {
  buckets_ = &buckets;
}

EventIntake::EventIntake(const EventLogFormat& format, EchoEvent echo)
    : format_(format),
      echo_(std::move(echo)),
      echoed_(kFirstValue + EventValues(format.features).sources().size()),
      values_(format.features, findings_.notes, [this] { return where_(); }),
      record_(RawEvent::kWords + values_.values().words()) {}

void EventIntake::begin_part(Index part) {
  constexpr Index kMostParts = Index{1} << (63 - kBitsWithinPart);
  require(part < kMostParts, "the log has more than the limit of {} files and row groups", kMostParts);
  event_.place = static_cast<std::uint64_t>(part) << kBitsWithinPart;
}

void EventIntake::take_places(const std::array<std::size_t, kFirstValue>& places, const std::string& file) {
  const std::vector<EventValues::Source>& sources = values_.values().sources();
  const auto numbered = std::ranges::find_if(sources, [](const EventValues::Source& source) {
    return is_column_number(source.from) && source.spec->type != ColumnSpec::Type::text;
  });
  for (std::size_t role = 0; role < places.size() && numbered != sources.end(); ++role) {
    const std::string name = fmt::format("reading.{}_column", kNouns[role]);
    const auto number = static_cast<Index>(places[role]) + 1;
    findings_.places.try_emplace(name, number);
    const auto trained = format_.precedents.find(name);
    if (trained != format_.precedents.end() && trained->second != number) {
      refuse(
          "{}: the {} is in column {}, but was in column {} in training, so column {} may not be what it "
          "was; keep that order, or set {}",
          file, kNouns[role], number, trained->second, numbered->from, numbered->spec->job_key("from"));
    }
  }
}

void EventIntake::warn(const std::string& subject, std::string warning) {
  // The space keeps it apart from the names of columns.
  findings_.notes.oddities.try_emplace(" " + subject, std::move(warning));
}

// These are ids like any other text, yet each probably stands for many.
void EventIntake::check_text_id(std::size_t role, std::string_view text) {
  if (looks_missing(text)) {
    warn(
        fmt::format("{} {}", kNouns[role], text),
        fmt::format("all rows whose {0} is {1} count as one {0}; if it marks a missing id, remove those rows "
                    "or set data.{0}_column to another column",
                    kNouns[role], excerpt(text)));
  }
  if (!has_odd_letter(text)) {
    return;
  }
  require_one_line(text);
  if (looks_rounded(text)) {
    warn(fmt::format("rounded {}", kNouns[role]),
         fmt::format(
             "the {0} {1} looks rounded by a spreadsheet, which merges {0}s; export the column as text",
             kNouns[role], excerpt(text)));
  }
}

Id EventIntake::id_of(std::size_t role, std::string_view cell) {
  if (const Id id = short_number(cell); id > 0 && cell.front() != '0') {
    return id;
  }
  const std::optional<ParsedId> parsed = parse_id(cell);
  if (!parsed) {
    refuse("the cell is empty");
  }
  if (parsed->is_hashed) {
    check_text_id(role, cell);
    if (role == kItem) {
      findings_.name_item(parsed->id, cell);
    }
  }
  return parsed->id;
}

void EventIntake::set(std::size_t role, std::string_view cell) {
  if (echo_) {
    echoed_[role] = cell;
  } else if (role >= kFirstValue) {
    values_.read(role - kFirstValue, cell, record_.data() + RawEvent::kWords);
  } else if (role == kTime) {
    const ParsedTime parsed = parse_time(cell);
    findings_.notes.times.add(cell, parsed, where_);
    findings_.events_unlike_ratings += could_be_rating(parsed.time) ? 0 : 1;
    event_.time = UnsettledTime(parsed);
    has_time_ = true;
  } else {
    set_id(role, id_of(role, cell));
  }
}

void EventIntake::set_id(std::size_t role, Id id) {
  (role == kUser ? event_.user : event_.item) = id;
  if (echo_) {
    echoed_[role] = std::to_string(id);
  }
}

void EventIntake::set_real(std::size_t role, double value, std::string_view as_text) {
  if (role >= kFirstValue && !echo_) {
    values_.read(role - kFirstValue, value, as_text, record_.data() + RawEvent::kWords);
  } else {
    set(role, as_text);
  }
}

void EventIntake::set_no_time() {
  event_.time = {};
  has_time_ = false;
}

void EventIntake::add_event(bool is_from_list) {
  event_.keeps_place = is_from_list || format_.ties == Ties::file_order;
  event_.write_to(record_.data());
  echo_ ? echo_(static_cast<Index>(event_.place), echoed_) : buckets_->add(record_.data());
  ++event_.place;
  ++events_;
  findings_.timeless_events += has_time_ ? 0 : 1;
}

bool EventIntake::is_id(std::size_t role) const {
  return role < kFirstValue
             ? role != kTime
             : values_.values().sources()[role - kFirstValue].spec->type == ColumnSpec::Type::id;
}

bool EventIntake::is_copied(std::size_t role) const {
  return role >= kFirstValue &&
         values_.values().sources()[role - kFirstValue].spec->type == ColumnSpec::Type::text;
}

bool EventIntake::is_outcome(std::size_t role) const {
  return role >= kFirstValue && values_.values().sources()[role - kFirstValue].spec->is_outcome;
}

std::string EventIntake::describe(std::size_t role) const {
  if (role < kFirstValue) {
    return fmt::format("the {}", kNouns[role]);
  }
  return fmt::format("data.columns.{}", values_.values().sources()[role - kFirstValue].spec->key());
}

}  // namespace shoal
