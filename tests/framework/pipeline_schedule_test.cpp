#include "shoal/framework/pipeline_schedule.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <set>

#include "shoal/framework/random.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// "F2.1" is the forward of segment 2 on micro-batch 1.
std::string order_of(const PipelineSchedule& schedule, int stage) {
  std::vector<std::string> words;
  for (const PipelineSchedule::Task& task : schedule.tasks(stage)) {
    words.push_back(fmt::format("{}{}.{}", task.is_backward ? 'B' : 'F', task.segment, task.micro_batch));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

double duration_with_even_segments(const PipelineSchedule& schedule, double link = 0) {
  return schedule.duration(std::vector<PipelineSchedule::SegmentTime>(schedule.segments(), {1, 2, link}));
}

TEST(PipelineSchedule, TakesOneForwardAndOneBackwardInTurn) {
  const PipelineSchedule schedule(2, 1, 3);
  EXPECT_EQ(order_of(schedule, 0), "F0.0 F0.1 B0.0 F0.2 B0.1 B0.2");
  EXPECT_EQ(order_of(schedule, 1), "F1.0 B1.0 F1.1 B1.1 F1.2 B1.2");
}

TEST(PipelineSchedule, ChunksGoRoundTheStages) {
  const PipelineSchedule schedule(2, 2, 2);
  EXPECT_THAT(cut_into_segments(std::vector<double>(8, 1), schedule.segments()),
              ElementsAre(Extent{0, 2}, Extent{2, 4}, Extent{4, 6}, Extent{6, 8}));
  EXPECT_EQ(std::pair(schedule.stage_of(2), schedule.chunk_of(2)), std::pair(0, 1));
  EXPECT_EQ(order_of(schedule, 0), "F0.0 F0.1 F2.0 F2.1 B2.0 B2.1 B0.0 B0.1");
  EXPECT_EQ(order_of(schedule, 1), "F1.0 F1.1 F3.0 B3.0 F3.1 B3.1 B1.0 B1.1");
}

void expect_each_task_once_and_in_order(const PipelineSchedule& schedule, int stages, Index micro_batches) {
  std::vector<Index> forwards(schedule.segments());
  std::vector<Index> backwards(schedule.segments());
  for (int stage = 0; stage < stages; ++stage) {
    for (const PipelineSchedule::Task& task : schedule.tasks(stage)) {
      ASSERT_EQ(schedule.stage_of(task.segment), stage);
      ASSERT_EQ(task.micro_batch, (task.is_backward ? backwards : forwards)[task.segment]++);
    }
  }
  EXPECT_THAT(forwards, ::testing::Each(micro_batches));
  EXPECT_THAT(backwards, ::testing::Each(micro_batches));
}

// What is sent in a turn is received in it, and no task runs before its input is there.
void expect_turns_to_pair_up(const PipelineSchedule& schedule, int stages) {
  using Task = PipelineSchedule::Task;
  std::vector<std::vector<PipelineSchedule::Turn>> turns;
  std::vector<std::vector<Task>> done(stages);
  for (int stage = 0; stage < stages; ++stage) {
    turns.push_back(schedule.turns(stage));
    ASSERT_EQ(turns.back().size(), turns.front().size());
  }
  std::set<Task> arrived;
  for (std::size_t turn = 0; turn < turns.front().size(); ++turn) {
    std::set<Task> sent;
    std::set<Task> received;
    for (int stage = 0; stage < stages; ++stage) {
      const auto& [task, arrivals] = turns[stage][turn];
      received.insert(arrivals.begin(), arrivals.end());
      if (!task) {
        continue;
      }
      done[stage].push_back(*task);
      ASSERT_EQ(arrived.contains(*task), task->segment != (task->is_backward ? schedule.segments() - 1 : 0));
      if (const std::optional<Task> reader = schedule.reader_of(*task)) {
        sent.insert(*reader);
      }
    }
    ASSERT_EQ(sent, received);
    arrived.merge(received);
  }
  for (int stage = 0; stage < stages; ++stage) {
    EXPECT_EQ(done[stage], schedule.tasks(stage));
  }
}

TEST(PipelineSchedule, AnyNumberOfMicroBatchesEndsWithTheLeastIdleTimeOfFullGroups) {
  for (int stages = 1; stages <= 6; ++stages) {
    for (int chunks = 1; chunks <= (stages == 1 ? 1 : 4); ++chunks) {
      for (Index micro_batches = 1; micro_batches <= 19; ++micro_batches) {
        SCOPED_TRACE(fmt::format("{} stages, {} chunks, {} micro-batches", stages, chunks, micro_batches));
        const PipelineSchedule schedule(stages, chunks, micro_batches);
        expect_each_task_once_and_in_order(schedule, stages, micro_batches);
        expect_turns_to_pair_up(schedule, stages);
        // The losses keep one micro-batch's results.
        EXPECT_EQ(schedule.in_flight(stages - 1).back(), 1);
        const Index at_most = chunks == 1 ? micro_batches : round_up(micro_batches, stages);
        EXPECT_GE(duration_with_even_segments(schedule), 3 * (micro_batches * chunks + stages - 1));
        EXPECT_LE(duration_with_even_segments(schedule), 3 * (at_most * chunks + stages - 1));
      }
    }
  }
}

TEST(PipelineSchedule, ActivationsDoNotGrowWithTheMicroBatches) {
  for (const Index micro_batches : {16, 1000}) {
    EXPECT_EQ(PipelineSchedule(4, 1, micro_batches).in_flight(0), std::vector<Index>{4});
    EXPECT_EQ(PipelineSchedule(4, 1, micro_batches).in_flight(3), std::vector<Index>{1});
    EXPECT_EQ(PipelineSchedule(4, 2, micro_batches).in_flight(0), (std::vector<Index>{8, 4}));
  }
  EXPECT_EQ(PipelineSchedule(4, 1, 2).in_flight(0), std::vector<Index>{2});
}

TEST(PipelineSchedule, ALoneMicroBatchCrossesEachLinkTwice) {
  EXPECT_EQ(duration_with_even_segments(PipelineSchedule(3, 2, 1), 10), 6 * 3 + 2 * 5 * 10);
}

TEST(PipelineSchedule, RefusesWhatCannotRun) {
  EXPECT_THAT(refusal([] { PipelineSchedule(1, 2, 4); }), HasSubstr("2 chunks need at least two stages"));
  EXPECT_THAT(refusal([] { PipelineSchedule(2, 1, 0); }), HasSubstr("found 2, 1 and 0"));
  EXPECT_THAT(refusal([] { PipelineSchedule(2, 1, 1).tasks(2); }), HasSubstr("has no stage 2"));
  EXPECT_THAT(refusal([] { cut_into_segments(std::vector<double>(3), 4); }),
              HasSubstr("3 layers cannot be cut into 4 segments"));
  EXPECT_THROW(cut_into_segments(std::vector{1.0, std::nan("")}, 2), Error);
}

// Bit i of `cuts` ends a segment after layer i.
double dearest_segment(const std::vector<double>& costs, unsigned cuts) {
  double dearest = 0;
  double open = 0;
  for (std::size_t layer = 0; layer < costs.size(); ++layer) {
    open += costs[layer];
    dearest = std::max(dearest, open);
    open = (cuts >> layer & 1U) != 0 ? 0 : open;
  }
  return dearest;
}

TEST(CutIntoSegments, NoCutHasACheaperDearestSegment) {
  for (int seed = 0; seed < 200; ++seed) {
    const RandomKey key(seed);
    std::vector<double> costs(1 + key.below(0, 10));
    for (Index layer = 0; layer < count_of(costs); ++layer) {
      costs[layer] = static_cast<double>(std::max<Index>(0, key.with("cost").below(layer, 30) - 10));
    }
    const Index count = 1 + key.below(1, count_of(costs));
    unsigned found = 0;
    Index end = 0;
    for (const Extent segment : cut_into_segments(costs, count)) {
      ASSERT_EQ(segment.begin, end);
      ASSERT_GT(segment.size(), 0);
      end = segment.end;
      found |= 1U << (end - 1);
    }
    ASSERT_EQ(end, count_of(costs));
    ASSERT_EQ(std::popcount(found), count);
    for (unsigned cuts = 0; cuts < 1U << (end - 1); ++cuts) {
      if (std::popcount(cuts) == count - 1) {
        ASSERT_LE(dearest_segment(costs, found), dearest_segment(costs, cuts));
      }
    }
  }
}

}  // namespace
}  // namespace shoal::testing
