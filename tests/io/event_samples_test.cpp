#include "shoal/io/event_samples.h"

#include <gmock/gmock.h>

#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

template <class T>
std::vector<T> listed(std::span<const T> values) {
  return {values.begin(), values.end()};
}

TEST(EventSamples, HoldOutFromTheEndAndKeepTheLatestHistory) {
  const EventLog log{
      {1, 2, 3}, {0, 6, 7, 9}, {10, 11, 12, 13, 14, 15, 20, 30, 31}, {0, 1, 2, 3, 4, 5, 0, 0, 1}};
  const EventSamples test(log, 0, 3);
  const EventSamples train(log, 1, 3);
  ASSERT_EQ(test.size(), 2);
  ASSERT_EQ(train.size(), 1);
  EXPECT_THAT(listed(test.items(0)), ElementsAre(12, 13, 14, 15));
  EXPECT_THAT(listed(test.items(1)), ElementsAre(30, 31));
  EXPECT_THAT(listed(train.items(0)), ElementsAre(11, 12, 13, 14));
  const SampleView view = train.view(0);
  EXPECT_EQ(view.length, 3);
  EXPECT_THAT((std::vector{view.fields[0][0], view.fields[1][0], view.fields[2][0], view.fields[3][0]}),
              ElementsAre(11, 12, 1, 2));
}

TEST(EventSamples, ATestLogGetsOnlyEarlierEventsAndNoneTwice) {
  const EventLog earlier{{1, 2}, {0, 4, 5}, {10, 11, 12, 13, 20}, {1, 5, 5, 9, 1}};
  const EventLog later{{1, 3}, {0, 2, 3}, {12, 14, 30}, {5, 6, 1}};
  const EventLog joined = with_earlier_events(later, earlier);
  EXPECT_THAT(joined.items, ElementsAre(10, 11, 12, 14, 30));
  EXPECT_THAT(joined.offsets, ElementsAre(0, 4, 5));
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
}  // namespace shoal
