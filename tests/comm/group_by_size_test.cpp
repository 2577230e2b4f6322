#include "shoal/comm/group_by_size.h"

#include <gmock/gmock.h>

#include <map>

#include "shoal/framework/random.h"
#include "support/refusal.h"

namespace shoal {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using testing::refusal;
using Buckets = std::vector<std::vector<Index>>;

Buckets group(const std::vector<SizedValue>& values, const std::vector<Index>& limits) {
  return group_by_size(values, limits);
}

Buckets group_floats(const std::vector<Index>& sizes_in_bytes, const std::vector<Index>& limits) {
  std::vector<SizedValue> values;
  values.reserve(sizes_in_bytes.size());
  for (const Index bytes : sizes_in_bytes) {
    values.push_back({bytes / size_of(DType::f32), DType::f32});
  }
  return group(values, limits);
}

TEST(GroupBySize, ALimitIsAThresholdNotACap) {
  EXPECT_EQ(group_floats({100, 100, 100, 100, 100}, {200}), (Buckets{{0, 1}, {2, 3}, {4}}));
  EXPECT_EQ(group_floats({40, 1000, 40, 40}, {100}), (Buckets{{0, 1}, {2, 3}}));
}

TEST(GroupBySize, TheLastLimitRepeats) {
  EXPECT_EQ(group_floats(std::vector<Index>(7, 100), {100, 300}), (Buckets{{0}, {1, 2, 3}, {4, 5, 6}}));
}

TEST(GroupBySize, EachTypeHasItsOwnBucketsAndPlaceInTheLimits) {
  const SizedValue full = {50, DType::f32};
  const SizedValue half = {50, DType::bf16};
  EXPECT_EQ(group({full, half, full, half, full, half, full}, {200, 400}),
            (Buckets{{0}, {1, 3}, {2, 4}, {5}, {6}}));
}

TEST(GroupBySize, TakesZeros) {
  EXPECT_EQ(group_floats({0, 8, 0}, {8}), (Buckets{{0, 1}, {2}}));
  EXPECT_EQ(group_floats({4, 4}, {0}), (Buckets{{0}, {1}}));
  EXPECT_EQ(group_floats({}, {8}), Buckets());
}

TEST(GroupBySize, RefusesBadLimitsAndUnknownSizes) {
  EXPECT_THAT(refusal([] { group({}, {}); }), HasSubstr("at least one limit"));
  EXPECT_THAT(refusal([] { group({}, {-1}); }), HasSubstr("found -1"));
  EXPECT_THAT(refusal([] { group({{1, DType::u8}, {-1, DType::u8}}, {8}); }), HasSubstr("value 1"));
}

TEST(GroupBySize, BucketsCoverTheValuesAndCloseAsSoonAsTheyAreFull) {
  const std::vector<DType> types = {DType::f32, DType::bf16, DType::i32};
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const RandomKey key = RandomKey(3).with(trial);
    const Index limit = 1 + key.below(0, 200);
    std::vector<SizedValue> values(key.below(1, 30));
    std::map<DType, Index> last_of_type;
    for (Index i = 0; i < count_of(values); ++i) {
      values[i] = {key.with("size").below(i, 40), types[key.with("type").below(i, count_of(types))]};
      last_of_type[values[i].type] = i;
    }

    const Buckets buckets = group(values, {limit});
    EXPECT_TRUE(std::is_sorted(buckets.begin(), buckets.end()));
    std::vector<int> uses(values.size());
    for (const std::vector<Index>& bucket : buckets) {
      const DType type = values[bucket.at(0)].type;
      Index bytes = 0;
      for (const Index i : bucket) {
        EXPECT_LT(bytes, limit);
        EXPECT_EQ(values[i].type, type);
        bytes += values[i].elements * size_of(type);
        ++uses[i];
      }
      EXPECT_TRUE(bytes >= limit || bucket.back() == last_of_type[type]);
    }
    EXPECT_THAT(uses, Each(1));
  }
}

}  // namespace
}  // namespace shoal
