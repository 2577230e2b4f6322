#include "shoal/comm/communicator.h"

#include <gmock/gmock.h>

#include "shoal/framework/error.h"
#include "support/world.h"

namespace shoal {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(DistributedErrors, AFailureOnTheLastRankIsThrownOnEveryRank) {
  Communicator& all = testing::world().all();
  const auto run = [&] {
    collectively(all, [&] { require(all.rank() != all.size() - 1, "bad row"); });
  };
  EXPECT_THAT(run, ThrowsMessage<InputError>(HasSubstr("bad row")));
}

}  // namespace
}  // namespace shoal
