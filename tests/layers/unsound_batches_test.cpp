// A batch whose sequences do not fit its rows is refused before any kernel reads it.
#include <gmock/gmock.h>

#include "support/models.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;

TEST(UnsoundBatches, AreRefusedByTheFirstLayerThatReadsSequences) {
  Context& context = solo_context("cpu");
  SmallModel small(context,
                   small_job(R"({name = "body", type = "timestamp_position", inputs = ["items"]})", 4),
                   random_events({5, 2}, 11));
  const Batch& sound = *small.feed(0);
  const auto refusal_of = [&](std::vector<std::int32_t> offsets, std::vector<std::int32_t> targets = {}) {
    Batch batch = sound;
    batch.outline = {std::move(offsets), std::move(targets)};
    return refusal([&] { small.model.graph().bind(batch, true); });
  };
  EXPECT_EQ(refusal_of({0, 5, 7}, {5, 0}), "nothing was refused");
  EXPECT_EQ(refusal_of({0, 5, 8}), "layer 'body': the offsets end at 8, but there are 7 rows of values");
  EXPECT_EQ(refusal_of({0, 5, 7}, {1, 3}), "layer 'body': sequence 1 has 3 targets, but 2 events");
  EXPECT_THAT(refusal_of({0, 7}), HasSubstr("2 sequences need 3 offsets"));
  EXPECT_THAT(refusal_of({1, 5, 7}), HasSubstr("begin at 1"));
  EXPECT_THAT(refusal_of({0, 9, 7}), HasSubstr("fall from 9 to 7"));
  EXPECT_THAT(refusal_of({0, 5, 7}, {-1, 0}), HasSubstr("-1 targets"));
  EXPECT_THAT(refusal_of({0, 5, 7}, {1}), HasSubstr("1 counts of targets for 2 sequences"));
}

}  // namespace
}  // namespace shoal::testing
