#include "shoal/engine/job.h"

#include <gmock/gmock.h>

#include "support/refusal.h"

namespace shoal::testing {
namespace {

TEST(CompareJobs, AKeyThatTheCheckpointPredatesMayOnlyHaveItsDefault) {
  const Options saved = Options::from_text("tables.item.dim = 8", "saved");
  Options job = Options::from_text("tables.item.dim = 8", "job");
  job.table("tables").table("item").integer("newer", 1);
  EXPECT_THAT(compare_jobs(job, saved, Reuse::resume), ::testing::IsEmpty());
  job.set("tables.item.newer=2");
  EXPECT_THAT(refusal([&] { compare_jobs(job, saved, Reuse::resume); }),
              ::testing::HasSubstr("tables.item.newer"));
}

}  // namespace
}  // namespace shoal::testing
