#include "shoal/io/events/event_samples.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "shoal/io/sample_order.h"
#include "support/event_logs.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

// Users with so many events. User u's event e has the item 10 u + e and the time e.
class SplitLog {
 public:
  SplitLog(const std::vector<Index>& counts, const SampleRule& rule) : rule_(rule) {
    EventLog log;
    for (const Index count : counts) {
      log.users.push_back(count_of(log.users) + 1);
      for (Index event = 0; event < count; ++event) {
        log.items.push_back(10 * log.users.back() + event);
        log.times.push_back(event);
      }
      log.offsets.push_back(count_of(log.items));
    }
    log.hand_over(*alone_, [&](Id user, const Events& events) {
      store_.add_user(user, events, rule.marks_of(events));
    });
    store_.seal();
  }

  EventSamples samples(Split split) const { return {store_, rule_, split}; }

  // Each sample as "history | asked".
  std::vector<std::string> listed(Split split) const {
    const EventSamples all = samples(split);
    std::vector<std::string> texts;
    std::vector<std::int64_t> words;
    for (Index number = 0; number < all.size(); ++number) {
      const Sample sample = all[number];
      const Events events = store_.fetch({&sample.events, 1}, std::array{0}, words).front();
      std::string& text = texts.emplace_back();
      for (Index event = 0; event < events.count; ++event) {
        text += fmt::format("{}{} ", event + sample.asked == events.count ? "| " : "", events.item(event));
      }
      text.pop_back();
    }
    return texts;
  }

 private:
  SampleRule rule_;
  std::unique_ptr<Communicator> alone_ = make_solo_communicator();
  DataCache cache_{""};
  EventStore store_{*alone_, cache_, EventMemory::kUsualBytes, Events::kLeastWidth};
};

TEST(EventSamples, HoldOutFromTheEndAndKeepTheLatestHistory) {
  const SplitLog log({6, 1, 2}, {.max_history = 3});
  EXPECT_THAT(log.listed(Split::test), ElementsAre("12 13 14 | 15", "30 | 31"));
  EXPECT_THAT(log.listed(Split::train), ElementsAre("11 12 13 | 14"));
}

TEST(EventSamples, WindowsStepBackFromTheLatest) {
  const SplitLog log({9}, {.max_history = 3, .stride = 3, .holds_out_validation = true});
  EXPECT_THAT(log.listed(Split::train), ElementsAre("10 11 12 | 13", "13 14 15 | 16"));
  EXPECT_THAT(log.listed(Split::validation), ElementsAre("14 15 16 | 17"));
  EXPECT_THAT(SplitLog({6}, {.max_history = 3, .stride = 2}).listed(Split::train),
              ElementsAre("10 11 | 12", "11 12 13 | 14"));
}

TEST(EventSamples, EveryEventFromACutOffOnIsAskedOnce) {
  const SplitLog log({7, 2}, {.max_history = 2, .validation_from = 3, .test_from = 5});
  EXPECT_THAT(log.listed(Split::train), ElementsAre("10 11 | 12", "20 | 21"));
  EXPECT_THAT(log.listed(Split::validation), ElementsAre("11 12 | 13", "12 13 | 14"));
  EXPECT_THAT(log.listed(Split::test), ElementsAre("13 14 | 15", "14 15 | 16"));
}

TEST(EventSamples, CandidatesNeedNoHistoryAndStayWithinTheirSplit) {
  const SplitLog by_count({7, 1}, {.max_history = 3, .candidates = 2, .stride = 2});
  EXPECT_THAT(by_count.listed(Split::train), ElementsAre("| 10", "10 | 11 12", "10 11 12 | 13 14"));
  EXPECT_THAT(by_count.listed(Split::test), ElementsAre("12 13 14 | 15 16", "| 20"));
  const SplitLog by_time({7}, {.max_history = 2, .candidates = 2, .stride = 2, .test_from = 4});
  EXPECT_THAT(by_time.listed(Split::test), ElementsAre("12 13 | 14", "13 14 | 15 16"));
}

TEST(EventSamples, ASampleOfUsersKeepsAllTheirSamplesAndGrowsByAddingUsers) {
  const SplitLog log(std::vector<Index>(50, 4), {.max_history = 2, .test_from = 2});
  const auto users_among = [&](Index count, RandomKey key) {
    EventSamples samples = log.samples(Split::test);
    samples.keep_users(count, key);
    std::set<Id> users;
    for (Index sample = 0; sample < samples.size(); ++sample) {
      users.insert(samples[sample].events.user);
    }
    EXPECT_EQ(count_of(users), std::min<Index>(count, 50));
    EXPECT_EQ(samples.size(), 2 * count_of(users));
    return users;
  };
  EXPECT_TRUE(std::ranges::includes(users_among(20, RandomKey(1)), users_among(7, RandomKey(1))));
  EXPECT_NE(users_among(7, RandomKey(1)), users_among(7, RandomKey(2)));
  users_among(99, RandomKey(1));
}

TEST(EventSamples, AnEventIsPredictedAsOftenAsWindowsHoldIt) {
  constexpr Index kEvents = 12;
  for (const Index stride : {0, 1, 2, 3, 5, 20}) {
    const SampleRule rule{.max_history = 3, .stride = stride};
    const SplitLog log({kEvents}, rule);
    const EventSamples samples = log.samples(Split::train);
    std::vector<Index> want(kEvents);
    for (Index sample = 0; sample < samples.size(); ++sample) {
      for (Index token = 0; token < samples[sample].length; ++token) {
        ++want[samples[sample].events.first + token + 1];
      }
    }
    for (Index event = 0; event < kEvents; ++event) {
      EXPECT_EQ(rule.times_predicted(event, {kEvents - 1, kEvents - 1}), want[event]) << stride;
    }
  }
}

TEST(EventSamples, ATestLogGetsAllEarlierEventsAndNoneTwice) {
  const std::vector<std::int64_t> trained{10, 1, 11, 5, 12, 5, 13, 7, 14, 9};
  const std::vector<std::int64_t> tested{12, 5, 20, 6, 21, 8};
  std::vector<std::int64_t> words;
  EXPECT_EQ(with_training_events({tested.data(), 3}, 1, {trained.data(), 5}, words).count, 6);
  EXPECT_THAT(words, ElementsAre(10, 1, 11, 5, 12, 5, 20, 6, 13, 7, 21, 8));
  with_training_events({tested.data(), 3}, 2, {trained.data(), 5}, words);
  EXPECT_THAT(words, ElementsAre(10, 1, 11, 5, 12, 5, 20, 6, 21, 8));
}

std::vector<Index> one_epoch(SampleOrder& order) {
  std::vector<Index> samples;
  for (Index left = order.cursor().batches_until(order.cursor().position().epoch + 1); left > 0; --left) {
    const std::span<const Index> batch = order.next_batch();
    samples.insert(samples.end(), batch.begin(), batch.end());
  }
  return samples;
}

TEST(SampleOrder, UsesEachSampleOnceAnEpochInANewOrder) {
  SampleOrder order(7, 3, true, RandomKey(1));
  EXPECT_EQ(order.cursor().batches_until(2), 6);
  const std::vector<Index> first = one_epoch(order);
  EXPECT_THAT(first, UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6));
  EXPECT_NE(one_epoch(order), first);
  SampleOrder unshuffled(4, 3, false, RandomKey(1));
  EXPECT_THAT(one_epoch(unshuffled), ElementsAre(0, 1, 2, 3));
}

TEST(SampleOrder, GoesOnFromAPositionWithAnyBatchSize) {
  SampleOrder order(7, 3, true, RandomKey(1));
  one_epoch(order);
  order.next_batch();
  SampleOrder resumed(7, 2, true, RandomKey(1));
  resumed.cursor().seek(order.cursor().position());
  EXPECT_EQ(one_epoch(resumed), one_epoch(order));
}

}  // namespace
}  // namespace shoal::testing
