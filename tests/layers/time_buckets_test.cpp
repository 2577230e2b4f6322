#include "shoal/layers/sequence/time_buckets.h"

#include <gtest/gtest.h>

#include <limits>

namespace shoal {
namespace {

TEST(TimeBuckets, FollowTheLogarithm) {
  EXPECT_EQ(BiasedSilu::bucket_of(BiasedSilu::gap(5, 5)), 0);
  EXPECT_EQ(BiasedSilu::bucket_of(BiasedSilu::gap(0, 60)), 13);
  EXPECT_EQ(BiasedSilu::bucket_of(BiasedSilu::gap(86400, 0)), 37);
}

TEST(TimeBuckets, TheTableEqualsTheFormula) {
  const TimeBuckets& table = TimeBuckets::get();
  for (std::int64_t gap = 0; gap < 300'000; ++gap) {
    ASSERT_EQ(table(BiasedSilu::gap(gap, 0)), BiasedSilu::bucket_of(BiasedSilu::gap(gap, 0))) << gap;
  }
  const RandomKey key(1);
  for (Index i = 0; i < 100'000; ++i) {
    const float gap = BiasedSilu::gap(static_cast<std::int64_t>(key.bits64(i)) >> (i % 64), 0);
    ASSERT_EQ(table(gap), BiasedSilu::bucket_of(gap)) << gap;
  }
}

TEST(TimeBuckets, TheWidestGapIsInTheLastBucket) {
  using Limits = std::numeric_limits<std::int64_t>;
  EXPECT_EQ(TimeBuckets::get()(BiasedSilu::gap(Limits::min(), Limits::max())), BiasedSilu::kTimeBuckets - 1);
}

}  // namespace
}  // namespace shoal
