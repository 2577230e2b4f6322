#include "shoal/framework/buffer_plan.h"

#include <gtest/gtest.h>

#include "shoal/framework/random.h"

namespace shoal {
namespace {

TEST(BufferPlan, AChainNeedsTwoBuffers) {
  std::vector<BufferNeed> needs;
  for (int layer = 0; layer < 10; ++layer) {
    needs.push_back({1024, layer, layer + 1});
  }
  EXPECT_EQ(plan_buffers(needs).total_bytes, 2048);
}

TEST(BufferPlan, BuffersInUseTogetherNeverOverlap) {
  for (Index trial = 0; trial < 100; ++trial) {
    const RandomKey key(trial);
    std::vector<BufferNeed> needs;
    for (Index i = 0; i < 30; ++i) {
      const auto first = static_cast<int>(key.below(3 * i, 20));
      needs.push_back({key.below(3 * i + 1, 5000), first, first + static_cast<int>(key.below(3 * i + 2, 6))});
    }
    const BufferPlan plan = plan_buffers(needs);
    for (std::size_t a = 0; a < needs.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % 256, 0);
      ASSERT_LE(plan.offsets[a] + needs[a].bytes, plan.total_bytes);
      for (std::size_t b = 0; b < a; ++b) {
        const bool apart_in_time = needs[a].last < needs[b].first || needs[b].last < needs[a].first;
        const bool apart_in_space = plan.offsets[a] + needs[a].bytes <= plan.offsets[b] ||
                                    plan.offsets[b] + needs[b].bytes <= plan.offsets[a];
        ASSERT_TRUE(apart_in_time || apart_in_space) << "trial " << trial;
      }
    }
  }
}

}  // namespace
}  // namespace shoal
