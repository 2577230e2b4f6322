#include <numeric>

#include "support/attention_trial.h"
#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

// Every combination of the options being on or off, as `number` goes from 0 to 15.
MaskRule rule_of(int number, RandomKey key, Index scale) {
  const auto option = [&](int bit) {
    return (number >> bit & 1) * static_cast<std::int32_t>(1 + key.below(bit, scale));
  };
  return {number % 2 == 0, option(1), option(2), option(3)};
}

TEST(SequenceMask, SpansHoldJustWhatTheDefinitionSees) {
  for (int trial = 0; trial < 4000; ++trial) {
    const RandomKey key(trial);
    // Also more targets and contextual rows than there are rows.
    const SequenceMask mask(rule_of(trial, key, 5), static_cast<std::int32_t>(key.below(4, 12)),
                            static_cast<std::int32_t>(key.below(5, 5)));
    for (std::int32_t i = 0; i <= mask.length; ++i) {
      for (std::int32_t j = 0; j <= mask.length; ++j) {
        const bool seen = i < mask.length && j < mask.length && mask.sees(i, j);
        ASSERT_EQ(mask.keys_of(i).has(j), seen) << "trial " << trial << ": " << i << ", " << j;
        ASSERT_EQ(mask.queries_of(j).has(i), seen) << "trial " << trial << ": " << i << ", " << j;
      }
    }
  }
}

// Its values are exact in bf16.
AttentionTrial random_trial(RandomKey key, Index tokens, AttentionTrial trial) {
  const auto values = [&](const char* name, Index width) {
    std::vector<float> all = random_values(key.with(name), tokens * trial.heads * width);
    for (float& value : all) {
      value = from_bf16(to_bf16(value));
    }
    return all;
  };
  trial.q = values("q", trial.key_width);
  trial.k = values("k", trial.key_width);
  trial.v = values("v", trial.value_width);
  trial.d_out = values("d_out", trial.value_width);
  return trial;
}

using Attention = DeviceTest;

TEST_P(Attention, TunedKernelsAgreeWithTheReferenceAndRepeat) {
  constexpr std::array<std::array<Index, 2>, 7> kWidths{
      {{128, 128}, {64, 64}, {32, 32}, {72, 128}, {128, 16}, {25, 10}, {136, 256}}};
  const bool is_gpu = device().is_cuda();
  const std::vector<Index> edges{0, 1, 23, 63, 64, 65, 127, 128, 129, 257, 700, 1100};
  for (int number = 0; number < (is_gpu ? 112 : 16); ++number) {
    SCOPED_TRACE(number);
    const RandomKey key(number);
    std::vector<Index> lengths;
    std::vector<Index> targets;
    // On a GPU some batches have more blocks than it has multiprocessors.
    for (Index sample = 0; sample < (is_gpu ? 3 + number % 5 * 10 : 3); ++sample) {
      lengths.push_back(edges[key.with("length").below(sample, count_of(edges) - (is_gpu ? 0 : 3))]);
      targets.push_back(key.with("targets").below(sample, number % 3 * lengths.back() / 3 + 1));
    }
    const JaggedBatch batch(device(), lengths, targets, number % 4 * Index{9});
    const auto [key_width, value_width] = kWidths[number % kWidths.size()];
    const MaskedSilu weighting{0.4F, 0.01F, rule_of(number, key, is_gpu ? 150 : 30)};
    const AttentionTrial trial =
        random_trial(key, batch.jagged().tokens, {1 + number % 3, key_width, value_width, weighting});
    const DType type = is_gpu ? DType::bf16 : DType::f32;
    const Index offset = number % 11 == 10 ? 3 : 8;
    const auto want = trial.run(device(), batch.jagged(), false);
    const auto got = trial.run(device(), batch.jagged(), true, type, offset);
    for (std::size_t result = 0; result < want.size(); ++result) {
      EXPECT_TRUE(is_close(got[result], want[result], is_gpu ? 1e-2 : 2e-5)) << "result " << result;
    }
    EXPECT_TRUE(got == trial.run(device(), batch.jagged(), true, type, offset));
  }
}

TEST_P(Attention, GradientsAreTheSlopesUnderEveryMask) {
  const JaggedBatch batch(device(), {9, 0, 6}, {2, 0, 1});
  for (int number = 0; number < 16; ++number) {
    const RandomKey key(number);
    AttentionTrial trial = random_trial(key, 15, {2, 3, 2, {0.7F, 0.5F, rule_of(number, key, 3)}});
    const auto results = trial.run(device(), batch.jagged(), false);
    const std::array inputs{&trial.q, &trial.k, &trial.v};
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const std::vector<float> start = *inputs[input];
      const std::vector<float> direction = random_values(key.with(Index{7}), count_of(start));
      const auto loss_at = [&](float step) {
        for (std::size_t i = 0; i < start.size(); ++i) {
          (*inputs[input])[i] = start[i] + step * direction[i];
        }
        const std::vector<float> out = trial.run(device(), batch.jagged(), false)[0];
        *inputs[input] = start;
        return std::inner_product(out.begin(), out.end(), trial.d_out.begin(), 0.0);
      };
      const double slope =
          std::inner_product(direction.begin(), direction.end(), results[1 + input].begin(), 0.0);
      EXPECT_NEAR((loss_at(0.01F) - loss_at(-0.01F)) / 0.02, slope, 1e-3) << number << ", input " << input;
    }
  }
}

SHOAL_ON_EACH_DEVICE(Attention);

}  // namespace
}  // namespace shoal::testing
