#include "shoal/engine/serving/top_items.h"

#include <numeric>

#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

using BestItems = DeviceTest;

// Small whole numbers, whose products are exact and often tied.
TEST_P(BestItems, AreThoseOfASortWhateverTheBlocks) {
  constexpr Index kItems = 3000;
  constexpr Index kQueries = 5;
  constexpr Index kDim = 3;
  const auto whole_numbers = [](Index seed, Index rows, TensorBuffer& buffer) {
    std::vector<float> values = random_values(RandomKey(seed), rows * kDim);
    std::ranges::transform(values, values.begin(), [](float value) { return std::round(9 * value); });
    write_tensor(device(), buffer.resize(rows, kDim), values);
    return values;
  };
  TensorBuffer items(device());
  TensorBuffer queries(device());
  const std::vector<float> x = whole_numbers(1, kItems, items);
  const std::vector<float> q = whole_numbers(2, kQueries, queries);
  for (const auto& [count, block_scores] :
       std::vector<std::pair<Index, Index>>{{1, 0}, {7, 0}, {7, 900}, {200, 500}, {4000, 0}}) {
    const TopItems::Lists lists = TopItems(device(), block_scores).among(items.view(), queries.view(), count);
    for (Index query = 0; query < kQueries; ++query) {
      std::vector<std::pair<float, Id>> want;
      for (Index item = 0; item < kItems; ++item) {
        want.emplace_back(
            -std::inner_product(&q[query * kDim], &q[query * kDim] + kDim, &x[item * kDim], 0.0F), item);
      }
      std::ranges::sort(want);
      want.resize(std::min(count, kItems));
      std::vector<std::pair<float, Id>> got;
      std::ranges::transform(lists[query], std::back_inserter(got),
                             [](const TopItems::Item& item) { return std::pair(-item.score, item.id); });
      ASSERT_EQ(got, want) << count << " in blocks of " << block_scores;
    }
  }
}

SHOAL_ON_EACH_DEVICE(BestItems);

}  // namespace
}  // namespace shoal::testing
