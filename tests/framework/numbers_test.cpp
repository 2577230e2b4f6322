#include <gtest/gtest.h>

#include "shoal/framework/atomic.h"
#include "shoal/framework/draws.h"
#include "shoal/framework/initializer.h"

namespace shoal {
namespace {

TEST(Scalar, TheExponentialIsAccurateAndSaturates) {
  for (int step = -7900; step <= 7900; ++step) {
    const float x = static_cast<float>(step) / 100;
    ASSERT_NEAR(exponential(x) / std::exp(static_cast<double>(x)), 1, 4e-7) << x;
  }
  EXPECT_EQ(exponential(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(exponential(NAN)));
  EXPECT_EQ(silu(1e30F), 1e30F);
  EXPECT_NEAR(silu(-1e4F), 0, 1e-30);
}

TEST(Scalar, Bf16RoundsToNearestEven) {
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(from_bf16(to_bf16(1 + 3 * 0x1p-8F)), 1 + 0x1p-6F);
  EXPECT_EQ(from_bf16(to_bf16(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(NAN))));
}

TEST(ExactSum, KeepsWhatAFloatWouldLose) {
  ExactSum sum{};
  for (const float term : {1000.0F, 0x1p-40F, -1000.0F}) {
    sum.add(term);
  }
  EXPECT_EQ(sum.value(), 0x1p-40F);
}

// Runs must repeat in later versions. These are the first outputs of SplitMix64 from state 0.
TEST(Random, TheGeneratorIsFixed) {
  EXPECT_EQ(mix64(0x9e3779b97f4a7c15ULL), 0xe220a8397b1dcdafULL);
  EXPECT_EQ(RandomKey().bits64(2), 0x6e789e6aa1b965f4ULL);
  EXPECT_EQ(mix32(1U), 0x514e28b7U);
}

TEST(Random, InitializersHaveTheirDeviations) {
  const std::vector<std::pair<Initializer, double>> cases{{Initializer::uniform(3), std::sqrt(3.0)},
                                                          {Initializer::normal(2), 2},
                                                          {Initializer::truncated_normal(1), 0.8796}};
  constexpr Index kDraws = 100'000;
  for (const auto& [initializer, deviation] : cases) {
    double sum = 0;
    double squares = 0;
    for (Index i = 0; i < kDraws; ++i) {
      const double value = initializer(RandomKey(1), i);
      sum += value;
      squares += value * value;
    }
    EXPECT_NEAR(sum / kDraws, 0, 0.015 * deviation);
    EXPECT_NEAR(std::sqrt(squares / kDraws), deviation, 0.01 * deviation);
  }
}

TEST(Random, DrawsBelowABoundAreEven) {
  std::array<int, 7> counts{};
  for (Index i = 0; i < 70'000; ++i) {
    ++counts.at(RandomKey(2).with(i / 100).below(i % 100, 7));
  }
  for (const int count : counts) {
    EXPECT_NEAR(count, 10'000, 400);
  }
}

TEST(Random, DropoutKeepsItsShareIndependentlyOfNeighboursAndSteps) {
  constexpr Index kTokens = 1000;
  constexpr Index kColumns = 100;
  std::vector<std::int64_t> tags;
  for (Index t = 0; t <= kTokens; ++t) {
    tags.push_back(Jagged::make_tag(t / 10, t % 10));
  }
  const StepFacts now{1};
  const StepFacts later{2};
  const Dropout dropout({RandomKey(3), &now, tags.data()}, 0.2F);
  const Dropout next_step({RandomKey(3), &later, tags.data()}, 0.2F);
  std::array<double, 4> means{};
  for (Index t = 0; t < kTokens; ++t) {
    for (Index c = 0; c < kColumns; ++c) {
      const double keep = dropout.row(t)(c) / (kTokens * kColumns);
      means[0] += keep;
      means[1] += keep * dropout.row(t)(c + 1);
      means[2] += keep * dropout.row(t + 1)(c);
      means[3] += keep * next_step.row(t)(c);
    }
  }
  for (const double mean : means) {
    EXPECT_NEAR(mean, 1, 0.012);
  }
}

}  // namespace
}  // namespace shoal
