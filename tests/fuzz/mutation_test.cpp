// A short, repeatable run of each fuzzer's target. scripts/fuzz runs them for longer.
#include <gtest/gtest.h>

#include "targets.h"

namespace shoal::testing {
namespace {

void try_mutations(const FuzzTarget& target, Index count) {
  for (const std::string& seed : target.seeds) {
    EXPECT_TRUE(target.run(seed)) << seed;
  }
  Index accepted = 0;
  for (Index trial = 0; trial < count; ++trial) {
    const std::string input = mutated(target.seeds[trial % target.seeds.size()], target, RandomKey(trial));
    ASSERT_NO_THROW(accepted += target.run(input) ? 1 : 0) << ::testing::PrintToString(input);
  }
  // The mutations must reach both what lies behind the checks, and the checks.
  EXPECT_GT(accepted, count / 50);
  EXPECT_LT(accepted, count - count / 50);
}

TEST(Mutations, OfRows) {
  try_mutations(text_target(), 3000);
}

TEST(Mutations, OfEventLogs) {
  try_mutations(events_target(), 2000);
}

TEST(Mutations, OfJobs) {
  try_mutations(job_target(), 1500);
}

}  // namespace
}  // namespace shoal::testing
