#include "shoal/engine/dataset.h"

#include <algorithm>

#include "shoal/comm/lists.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

EventSource source_of(Communicator& ranks, const std::vector<std::string>& patterns,
                      const EventLogFormat& format) {
  return [&](const EventMemory& memory, const TakeUser& take) {
    return read_event_log(ranks, patterns, format, memory, take);
  };
}

Index event_width(const Job& job) {
  return Events::kLeastWidth + EventValues(job.data.format.features).words();
}

std::vector<Id> ids_of_users(const EventStore* store) {
  std::vector<Id> ids;
  for (Index user = 0; store != nullptr && user < count_of(store->users()); ++user) {
    ids.push_back(store->users()[user].events.user);
  }
  return ids;
}

std::vector<Id> union_of(const std::vector<Id>& some, const std::vector<Id>& others) {
  std::vector<Id> both;
  std::ranges::set_union(some, others, std::back_inserter(both));
  return both;
}

}  // namespace

Dataset::Dataset(Communicator& ranks, const Job& job, const RowFinisher::MomentsOf& saved)
    : Dataset(ranks, job, source_of(ranks, job.data.train, job.data.format),
              job.data.test.empty() ? EventSource() : source_of(ranks, job.data.test, job.data.format),
              saved) {}

Dataset::Dataset(Communicator& ranks, const Job& job, const EventSource& train, const EventSource& test,
                 const RowFinisher::MomentsOf& saved)
    : ranks_(ranks),
      rule_(job.data.samples),
      cache_(job.data.cache),
      events_(ranks, cache_, 2 * EventMemory{cache_, job.data.memory_bytes}.eighth(), event_width(job)) {
  // Before the log, which may take long.
  if (!job.data.format.features.columns.empty()) {
    collectively(ranks,
                 [&] { features_ = std::make_unique<EventFeatures>(job.data.format.features, saved); });
  }
  const EventMemory memory{cache_, job.data.memory_bytes};
  take_training_log(train, memory);
  std::vector<Id> test_items;
  if (test) {
    test_events_ = std::make_unique<EventStore>(ranks, cache_, memory.eighth(), event_width(job));
    test_items = take_test_log(test, memory);
  }
  warn_of_sides(test_items);
  make_samples(job);
}

void Dataset::take_training_log(const EventSource& source, const EventMemory& memory) {
  const std::optional<std::int64_t> cut_off = rule_.validation_from ? rule_.validation_from : rule_.test_from;
  ItemCounter items;
  summary_ = source(memory, [&](Id user, const Events& events) {
    const SplitMarks marks = rule_.marks_of(events);
    events_.add_user(user, events, marks);
    // Training knows nothing of the items that first occur after a cut-off.
    const Index known = cut_off ? events.before(*cut_off) : events.count;
    for (Index event = 0; event < known; ++event) {
      items.add(events.item(event), rule_.times_predicted(event, marks));
    }
  });
  require(summary_.has_times || !cut_off, "data.{}: the log has no times; name data.time_column",
          rule_.validation_from ? "validation_from" : "test_from");
  events_.seal();
  catalogue_ = std::move(items).finish(ranks_);
  warnings_ = summary_.warnings;
}

std::vector<Id> Dataset::take_test_log(const EventSource& source, const EventMemory& memory) {
  const bool lists_items = features_ && !features_->sides().empty();
  ItemCounter items;
  Index leaked = 0;
  std::vector<std::int64_t> earlier_words;
  std::vector<std::int64_t> joined_words;
  const LogSummary summary = source(memory, [&](Id user, const Events& later) {
    const Events earlier = events_.read(user, earlier_words);
    const Index asked = std::min(rule_.asked(), later.count);
    const Events trained = earlier.slice(0, rule_.marks_of(earlier).test);
    leaked += share_an_event(later.slice(later.count - asked, asked), trained) ? 1 : 0;
    const Events joined = with_training_events(later, asked, earlier, joined_words);
    const auto first_asked = static_cast<std::int32_t>(joined.count - asked);
    test_events_->add_user(user, joined, {first_asked, first_asked});
    for (Index event = 0; lists_items && event < later.count; ++event) {
      items.add(later.item(event), 0);
    }
  });
  require(summary.has_times && summary_.has_times,
          "data.test: without times in both logs, its events cannot be placed after those of data.train; "
          "name data.time_column, or leave data.test out to hold out each user's last event");
  test_events_->seal();
  leaked = sum_over(ranks_, leaked);
  require(
      leaked == 0,
      "data.test: {} of {} of its {} users is also in data.train, so it would be trained on; remove those "
      "from data.train, or leave data.test out to hold out each user's last event",
      rule_.asked() > 1 ? "a candidate" : "the last event", leaked, test_events_->users().size());
  std::ranges::copy(summary.warnings, std::back_inserter(warnings_));
  return std::move(items).finish(ranks_).items;
}

void Dataset::warn_of_sides(const std::vector<Id>& test_items) {
  if (features_ && !features_->sides().empty()) {
    const std::vector<Id> users = union_of(ids_of_users(&events_), ids_of_users(test_events_.get()));
    std::ranges::move(features_->warnings(users, union_of(catalogue_.items, test_items)),
                      std::back_inserter(warnings_));
  }
}

void Dataset::make_samples(const Job& job) {
  const auto evaluated = [&](const EventStore& store, Split split) {
    auto samples = std::make_unique<EventSamples>(store, rule_, split);
    if (job.eval.users > 0) {
      samples->keep_users(job.eval.users, job.seed.with("evaluated users"));
    }
    return samples;
  };
  train_ = std::make_unique<EventSamples>(events_, rule_, Split::train);
  test_ = evaluated(test_events_ ? *test_events_ : events_, Split::test);
  const char* follows = rule_.is_ranking() ? "" : " that follows another of its user";
  require(test_->size() > 0 || test_events_ || !rule_.test_from,
          "data.test_from: from then on there is no event{}, so there is nothing to predict", follows);
  require(test_->size() > 0, "{}: no user has two events, so there is nothing to predict",
          test_events_ ? "data.test" : "data.train");
  if (rule_.has_validation()) {
    validation_ = evaluated(events_, Split::validation);
    require(validation_->size() > 0 || !rule_.validation_from,
            "data.validation_from: from then until the test there is no event{}", follows);
  }
}

std::uint64_t Dataset::fingerprint(std::uint64_t of_events) const {
  // A test file frees each user's last event for training.
  const std::uint64_t of_split = of_events + (test_events_ && !rule_.test_from ? 1 : 0);
  return features_ ? fingerprint_with(of_split, features_->sides()) : of_split;
}

}  // namespace shoal
