#include "shoal/comm/roll_call.h"

#include <gmock/gmock.h>

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Optional;
using ::testing::StartsWith;
using State = RankNote::State;

class RollCalls : public ::testing::Test {
 protected:
  std::optional<std::string> finding() const { return find_the_missing(earlier, later, hosts); }

  std::vector<std::string> hosts{"a", "a", "b", "b"};
  RankNotes earlier{4, RankNote{1, State::waiting, "in a broadcast"}};
  RankNotes later{4, RankNote{2, State::waiting, "in a broadcast"}};
};

TEST_F(RollCalls, ARankWithNoNoteOrAnOldOneIsMissing) {
  later[1].reset();
  later[2] = earlier[2];
  EXPECT_THAT(finding(), Optional(StartsWith("missing: ranks 1-2 on a, b, with no sign of life")));
}

TEST_F(RollCalls, ARankThatNeitherWaitsNorWorksIsNamedWithItsPlace) {
  later[3] = {2, State::stalled, "while training (step 7)"};
  EXPECT_EQ(finding(), "missing: rank 3 on b, stuck while training (step 7)");
}

TEST_F(RollCalls, ARankAtWorkIsWaitedForUnlessAnotherIsMissing) {
  later[0] = {2, State::working, "while starting"};
  EXPECT_EQ(finding(), std::nullopt);
  later[2].reset();
  EXPECT_THAT(finding(), Optional(AllOf(HasSubstr("rank 2 on b"), Not(HasSubstr("rank 0")))));
}

TEST_F(RollCalls, IfAllWaitALinkIsBlamed) {
  later[3] = {2, State::waiting, "in an all-to-all"};
  EXPECT_THAT(finding(), Optional(AllOf(HasSubstr("a link"), HasSubstr("ranks 0-2 on a, b in a broadcast"),
                                        HasSubstr("rank 3 on b in an all-to-all"))));
}

TEST_F(RollCalls, WithNoNotesNobodyIsBlamed) {
  later.assign(4, std::nullopt);
  EXPECT_THAT(finding(), Optional(HasSubstr("not known")));
}

TEST_F(RollCalls, ManyRanksAreNamedInFewWords) {
  EXPECT_EQ(name_ranks({0, 1, 2, 5}), "ranks 0-2, 5");
  EXPECT_EQ(name_ranks({0, 2, 4, 6, 8, 10, 12, 14, 16, 18}), "ranks 0, 2, 4, 6, 8, 10, 12, 14, and more");
}

}  // namespace
}  // namespace shoal::testing
