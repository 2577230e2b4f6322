#include "shoal/framework/batch_builder.h"

#include <gmock/gmock.h>

#include "shoal/framework/array.h"
#include "support/devices.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using Kind = Field::Kind;

BatchSchema row_schema() {
  return {{{"label", Kind::numbers}, {"tags", Kind::bags}, {"time", Kind::times}}, 1};
}

// Row r has the label r, the time -1 - r, and a bag of that size, of ids that count from 100.
RowBlock rows_with(const std::vector<Index>& bag_sizes) {
  RowBlock block{count_of(bag_sizes), {{Kind::numbers}, {Kind::bags, true}, {Kind::times}}};
  RowColumn& bags = block.columns[1];
  for (Index row = 0; row < block.rows; ++row) {
    block.columns[0].numbers.push_back(static_cast<float>(row));
    block.columns[2].times.push_back(-1 - row);
    for (Index i = 0; i < bag_sizes[row]; ++i) {
      bags.ids.push_back(100 + count_of(bags.ids));
      bags.weights.push_back(0.5);
    }
    bags.offsets.push_back(count_of(bags.ids));
  }
  return block;
}

using BatchBuilders = DeviceTest;

TEST_P(BatchBuilders, ARowIsASampleOfOneTokenAndPaddingHasNoIds) {
  BatchBuilder builder(device(), row_schema(), true);
  const Batch& batch = builder.build(rows_with({2, 0, 1}), BatchShare(7, 2, 1), {9, 0.125});
  ASSERT_EQ(batch.jagged.tokens, 64);
  EXPECT_EQ(batch.step, 9);
  EXPECT_EQ(batch.latest_time, -1);
  EXPECT_THAT(download(device(), batch.jagged.offsets, 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(download(device(), batch.jagged.tags + 2, 2),
              ElementsAre(Jagged::make_tag(6, 0), Jagged::kPadding));
  EXPECT_THAT(download(device(), batch.numbers[0], 4), ElementsAre(0, 1, 2, 0));
  EXPECT_THAT(download(device(), batch.fields[2], 3), ElementsAre(-1, -2, -3));
  const Bags& bags = batch.bags[1];
  EXPECT_THAT(download(device(), bags.offsets, 5), ElementsAre(0, 2, 2, 3, 3));
  EXPECT_THAT(download(device(), bags.offsets + 64, 1), ElementsAre(3));
  EXPECT_THAT(download(device(), bags.ids, 3), ElementsAre(100, 101, 102));
  EXPECT_THAT(download(device(), bags.weights, 3), ::testing::Each(0.5));
}

TEST_P(BatchBuilders, ABatchOutlivesTheNextAndCapacitiesNeverShrink) {
  BatchBuilder builder(device(), row_schema(), true);
  const Batch& first = builder.build(rows_with({70}), BatchShare(1), {1, 1});
  const std::vector<Index> layout = first.layout();
  const Batch& empty = builder.build(rows_with({}), BatchShare(1, 2, 1), {2, 1});
  EXPECT_EQ(empty.latest_time, std::nullopt);
  EXPECT_EQ(empty.bags[1].capacity, 128);
  EXPECT_EQ(download(device(), first.facts, 1).front().step, 1);
  EXPECT_THAT(download(device(), first.bags[1].offsets, 2), ElementsAre(0, 70));
  std::vector<Index> later = builder.build(rows_with({3}), BatchShare(1), {3, 1}).layout();
  if (!device().is_cuda()) {
    later.front() = layout.front();  // The address, which only a recording needs.
  }
  EXPECT_EQ(later, layout);
}

TEST_P(BatchBuilders, TheLatestTimeOfSequencesIncludesTheirTargets) {
  BatchBuilder builder(device(),
                       {{{"item", Kind::ids}, {"time", Kind::times}, {"next_time", Kind::times}}, 2}, true);
  const std::array<std::int64_t, 3> items{900, 901, 902};
  const std::array<std::int64_t, 3> times{-30, -20, -10};
  const SampleView sample{2, {items.data(), times.data(), times.data() + 1}};
  EXPECT_EQ(builder.build({&sample, 1}, BatchShare(1), {}).latest_time, -10);
  EXPECT_EQ(builder.build(std::span<const SampleView>(), BatchShare(1, 2, 1), {}).latest_time, std::nullopt);
}

TEST_P(BatchBuilders, ARankHoldsItsPartOfEachMicroBatch) {
  BatchBuilder builder(device(), row_schema(), true);
  const Batch& batch = builder.build(rows_with({2, 0, 1}), BatchShare(7, 2, 1, 2), {1, 1});
  EXPECT_THAT(download(device(), batch.jagged.tags, 3),
              ElementsAre(Jagged::make_tag(2, 0), Jagged::make_tag(3, 0), Jagged::make_tag(6, 0)));
  ASSERT_EQ(batch.slices.size(), 2);
  EXPECT_EQ(batch.slices[0].entries[1], (Extent{0, 2}));
  EXPECT_EQ(batch.slices[1].micro_batch, (Extent{4, 7}));
  EXPECT_EQ(batch.slices[1].samples, (Extent{2, 3}));
  EXPECT_EQ(batch.slices[1].tokens, (Extent{2, 64}));
  EXPECT_EQ(batch.slices[1].entries[1], (Extent{2, 64}));
}

TEST(BatchShares, EachPlaceHasOneSeat) {
  for (const auto& [size, ranks, micro_batches] :
       {std::tuple{1, 4, 3}, {7, 3, 2}, {9, 4, 4}, {20, 3, 1}, {23, 2, 5}}) {
    Index seated = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      const BatchShare share(size, ranks, rank, micro_batches);
      Index sample = 0;
      for (const BatchShare::Part& part : share.parts()) {
        for (Index place = part.mine.begin; place < part.mine.end; ++place) {
          EXPECT_EQ(share.seat_of(place).rank, rank);
          EXPECT_EQ(share.seat_of(place).sample, sample++);
        }
      }
      seated += sample;
    }
    EXPECT_EQ(seated, size);
  }
}

SHOAL_ON_EACH_DEVICE(BatchBuilders);

}  // namespace
}  // namespace shoal::testing
