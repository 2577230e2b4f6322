#include "shoal/framework/reshard_plan.h"

#include <gmock/gmock.h>

#include "shoal/framework/reshard_rounds.h"
#include "support/pieces.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;
using Placements = std::vector<Placement>;

Distribution on_square(const Placements& placements) {
  return {mesh_of({2, 2}), placements, 2};
}

Distribution on_line(const std::vector<int>& ranks, Placement placement) {
  return {mesh_of({count_of(ranks)}, ranks), {placement}, 2};
}

std::string steps(const Distribution& from, const Distribution& to) {
  return plan_reshard(from, to).to_string();
}

std::string steps(const Placements& from, const Placements& to) {
  return steps(on_square(from), on_square(to));
}

TEST(ReshardPlan, OneAxisTakesOneCollective) {
  EXPECT_EQ(steps({kRows, kSum}, {kRows, kSum}), "");
  EXPECT_EQ(steps({kReplicate, kSum}, {kRows, kSum}), "r_to_s(x)");
  EXPECT_EQ(steps({kRows, kSum}, {kReplicate, kSum}), "s_to_r(x)");
  EXPECT_EQ(steps({kRows, kSum}, {kColumns, kSum}), "s_to_s(x)");
  EXPECT_EQ(steps({kRows, kSum}, {kRows, kReplicate}), "p_to_r(y)");
  EXPECT_EQ(steps({kRows, kSum}, {kRows, kColumns}), "p_to_s(y)");
  EXPECT_EQ(steps({kRows, kReplicate}, {kRows, kSum}), "r_to_p(y)");
  EXPECT_EQ(steps({kRows, kColumns}, {kRows, kSum}), "s_to_r(y), r_to_p(y)");
  EXPECT_EQ(steps({kRows, kMax}, {kRows, kSum}), "p_to_r(y), r_to_p(y)");
}

TEST(ReshardPlan, SeveralAxesReduceThenGatherThenSplit) {
  EXPECT_EQ(steps({kRows, kSum}, {kReplicate, kRows}), "s_to_r(x), p_to_s(y)");
  EXPECT_EQ(steps({kRows, kSum}, {kSum, kReplicate}), "p_to_r(y), s_to_r(x), r_to_p(x)");
  EXPECT_EQ(steps({kRows, kColumns}, {kColumns, kRows}), "s_to_r(y), s_to_r(x), r_to_s(x), r_to_s(y)");
}

TEST(ReshardPlan, AnInnerSplitIsRedoneWhenAnOuterOneChanges) {
  EXPECT_EQ(steps({kRows, kRows}, {kReplicate, kRows}), "s_to_r(y), s_to_r(x), r_to_s(y)");
  EXPECT_EQ(steps({kRows, kRows}, {kRows, kReplicate}), "s_to_r(y)");
  EXPECT_EQ(steps({kRows, kRows}, {kRows, kColumns}), "s_to_r(y), r_to_s(y)");
  EXPECT_EQ(steps({kRows, kColumns}, {kRows, kRows}), "s_to_r(y), r_to_s(y)");
}

TEST(ReshardPlan, CrossesMeshes) {
  const Distribution square = on_square({kRows, kColumns});
  EXPECT_EQ(steps(on_line({0, 1}, kSum), on_line({1, 2}, kSum)), "move");
  EXPECT_EQ(steps(on_line({0, 1}, kSum), on_line({2, 3}, kRows)), "move, p_to_s(x)");
  EXPECT_EQ(steps(on_line({0, 1}, kRows), on_line({2, 3, 4}, kRows)), "s_to_r(x), move, r_to_s(x)");
  EXPECT_EQ(steps(square, on_line({2, 3}, kColumns)), "s_to_r(x), to_sub_mesh(x)");
  EXPECT_EQ(steps(on_square({kRows, kSum}), on_line({1, 3}, kRows)), "to_sub_mesh(y)");
  EXPECT_EQ(steps(on_line({1, 3}, kRows), square), "from_sub_mesh(y), r_to_s(y)");
}

TEST(ReshardPlan, BackwardDependsOnHowTheGradientArrives) {
  const auto backward = [](Placement source, Placement gradient) {
    return plan_reshard_backward(on_line({0, 1, 2}, source), on_line({0, 1, 2}, gradient)).to_string();
  };
  EXPECT_EQ(backward(kReplicate, kRows), "s_to_r(x)");
  EXPECT_EQ(backward(kRows, kReplicate), "r_to_s(x)");
  EXPECT_EQ(backward(kRows, kSum), "p_to_s(x)");
  EXPECT_EQ(backward(kSum, kReplicate), "");
  EXPECT_EQ(backward(kSum, kSum), "p_to_r(x)");
  EXPECT_EQ(backward(kAverage, kRows), "s_to_r(x), divide(3)");
  EXPECT_THAT(refusal([&] { backward(kMax, kReplicate); }),
              HasSubstr("a reshard from Partial(reduce_type=MAX) has no backward"));
}

TEST(ReshardPlan, TheSharesOfAnAveragesGradientAddUpAgain) {
  const Distribution whole = on_line({0, 1}, kReplicate);
  const ReshardPlan into_average = plan_reshard_backward(on_line({0, 1}, kAverage), whole);
  EXPECT_EQ(into_average.to_string(), "divide(2)");
  EXPECT_EQ(plan_reshard_backward(whole, into_average.to).to_string(), "p_to_r(x)");
}

TEST(ReshardPlan, RefusesAnotherNumberOfDims) {
  EXPECT_THAT(refusal([] { plan_reshard(on_square({kRows, kRows}), {mesh_of({2, 2}), {kRows, kRows}, 1}); }),
              HasSubstr("cannot turn 2 dims into 1"));
}

TEST(ReshardTraffic, IsTheLeastThatEachCollectiveCanSend) {
  for (const Index ranks : {2, 3, 1024}) {
    const ProcessMesh mesh = mesh_of({ranks});
    const Shape shape{2 * ranks, 3 * ranks};
    const auto traffic = [&](Placement from, Placement to) {
      return reshard_traffic(plan_reshard({mesh, {from}, 2}, {mesh, {to}, 2}), shape, 1);
    };
    const Index of_others = element_count(shape) / ranks * (ranks - 1);
    EXPECT_EQ(traffic(kReplicate, kRows), 0);
    EXPECT_EQ(traffic(kReplicate, kSum), 0);
    EXPECT_EQ(traffic(kColumns, kReplicate), of_others);
    EXPECT_EQ(traffic(kSum, kRows), of_others);
    EXPECT_EQ(traffic(kSum, kReplicate), 2 * of_others);
    EXPECT_EQ(traffic(kRows, kColumns), of_others / ranks);
  }
}

}  // namespace
}  // namespace shoal::testing
