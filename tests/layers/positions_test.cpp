#include "shoal/layers/sequence/positions.h"

#include <limits>

#include "support/attention_trial.h"
#include "support/devices.h"
#include "support/numbers.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using PositionAdd = DeviceTest;

TEST_P(PositionAdd, AnyTimeTakesARowOfTheTable) {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  const JaggedBatch batch(device(), {4, 3}, {9, 0}, 1);
  const Array<std::int64_t> times(device(), {kLeast, kMost - 240, kMost - 239, kMost, kMost, 0, kLeast, 0});
  StridedTensors tensors(device(), DType::f32, 0);
  const PositionTables tables{tensors.make(2, 1, {0, 10}), tensors.make(4, 1, {1, 2, 3, 4})};
  const Tensor x = tensors.make(8, 1, std::vector<float>(8));
  const Tensor y = tensors.make(8, 1);
  Positions positions(device(), true);
  positions.add(batch.jagged(), {.times = times.data()}, tables, 1, x, y);
  EXPECT_EQ(read_tensor(device(), y), (std::vector<float>{4, 3, 2, 1, 11, 11, 11, 0}));
  positions.add(batch.jagged(), {.times = times.data(), .has_log_buckets = true}, tables, 1, x, y);
  EXPECT_EQ(read_tensor(device(), y), (std::vector<float>{4, 2, 2, 1, 11, 11, 11, 0}));
}

TEST_P(PositionAdd, AnInputThatDoesNotFitNamesTheLayer) {
  const JaggedBatch batch(device(), {4, 3}, {0, 0}, 1);
  const Array<std::int64_t> times(device(), std::vector<std::int64_t>(8));
  StridedTensors tensors(device(), DType::f32, 0);
  const auto refusal_of = [&](Index rows, Index position_width, Index time_width) {
    const PositionTables tables{tensors.make(2, position_width), tensors.make(4, time_width)};
    const Tensor x = tensors.make(rows, 6);
    Positions positions(device(), true, "placed");
    return refusal([&] { positions.add(batch.jagged(), {.times = times.data()}, tables, 1, x, x); });
  };
  EXPECT_EQ(refusal_of(8, 5, 6),
            "layer 'placed': the input has width 6, but the table of positions has width 5");
  EXPECT_EQ(refusal_of(8, 6, 7), "layer 'placed': the input has width 6, but the table of times has width 7");
  EXPECT_EQ(refusal_of(6, 6, 6), "layer 'placed': the input has 6 rows, but the batch has 8 tokens");
}

TEST_P(PositionAdd, TunedKernelsAgreeWithTheReference) {
  const JaggedBatch batch(device(), {0, 300, 1, 65, 0, 5000}, {0, 70, 0, 1, 0, 3}, 5);
  const Index tokens = batch.jagged().tokens;
  std::vector<std::int64_t> seconds(tokens);
  for (Index i = 0; i < tokens; ++i) {
    seconds[i] = RandomKey(1).below(i, 100'000);
  }
  const Array<std::int64_t> times(device(), seconds);
  for (const Index width : {1, 13, 264}) {
    const auto run = [&](bool tuned) {
      StridedTensors tensors(device(), device().is_cuda() ? DType::bf16 : DType::f32, width % 8);
      StridedTensors sums(device(), DType::f32, 0);
      const auto random = [&](StridedTensors& from, Index rows) {
        return from.make(rows, width, random_values(RandomKey(rows), rows * width));
      };
      const Tensor x = random(tensors, tokens);
      const std::array results{tensors.make(tokens, width), random(sums, 100), random(sums, 20)};
      Positions positions(device(), tuned);
      positions.add(batch.jagged(), {.interleaves_targets = true, .times = times.data(), .contextual = 1},
                    {random(tensors, 100), random(tensors, 20)}, 2, x, results[0]);
      const Tensor dx = tensors.make(tokens, width);
      positions.backward(2, x, {dx}, {results[1], results[2]});
      std::vector<float> doubled = read_tensor(device(), x);
      std::ranges::transform(doubled, doubled.begin(), [](float value) { return 2 * value; });
      EXPECT_TRUE(read_tensor(device(), dx) == doubled);
      return std::array{read_tensor(device(), results[0]), read_tensor(device(), results[1]),
                        read_tensor(device(), results[2])};
    };
    const auto got = run(true);
    const auto want = run(false);
    for (std::size_t result = 0; result < want.size(); ++result) {
      EXPECT_TRUE(is_close(got[result], want[result], 1e-5)) << "width " << width << ", result " << result;
    }
  }
}

SHOAL_ON_EACH_DEVICE(PositionAdd);

}  // namespace
}  // namespace shoal::testing
