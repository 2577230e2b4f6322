// The primitives against plain loops in double precision.
#include <numeric>

#include "shoal/framework/gemm.h"
#include "shoal/framework/parallel.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/replay.h"
#include "shoal/framework/scatter_sum.h"
#include "shoal/framework/segments.h"
#include "shoal/framework/sort.h"
#include "shoal/framework/wide_gemm.h"
#include "support/devices.h"
#include "support/numbers.h"

namespace shoal::testing {
namespace {

class Kernels : public DeviceTest {
 protected:
  static std::vector<DType> types() {
    return device().is_cuda() ? std::vector{DType::f32, DType::bf16} : std::vector{DType::f32};
  }

  static void check_product(Index m, Index k, Index n, Index variant, DType type) {
    const bool flip_a = (variant & 1) != 0;
    const bool flip_b = (variant & 2) != 0;
    const bool adds = (variant & 4) != 0;
    const bool relu = variant == 1 || variant == 6;
    const RandomKey key(variant);
    const RandomMatrix a(device(), key.with(1), flip_a ? k : m, flip_a ? m : k, type);
    const RandomMatrix b(device(), key.with(2), flip_b ? n : k, flip_b ? k : n, type);
    const RandomMatrix addend(device(), key.with(3), m, n, type);
    const RandomMatrix bias(device(), key.with(4), 1, n, type);
    const RandomMatrix out(device(), key.with(5), m, n, type);
    gemm(device(), {{a.tensor, flip_a},
                    {b.tensor, flip_b},
                    out.tensor,
                    adds ? addend.tensor : Tensor{},
                    adds ? bias.tensor : Tensor{},
                    relu});
    std::vector<double> want;
    for (Index r = 0; r < m; ++r) {
      for (Index c = 0; c < n; ++c) {
        double sum = adds ? addend.at(r, c) + bias.at(0, c) : 0;
        for (Index i = 0; i < k; ++i) {
          sum += (flip_a ? a.at(i, r) : a.at(r, i)) * (flip_b ? b.at(c, i) : b.at(i, c));
        }
        want.push_back(relu ? std::max(sum, 0.0) : sum);
      }
    }
    EXPECT_TRUE(is_close(read_tensor(device(), out.tensor), want, type == DType::bf16 ? 1e-2 : 1e-5))
        << m << " x " << k << " x " << n << ", variant " << variant;
  }
};

TEST_P(Kernels, ProductsOfEveryFormAndShape) {
  const std::vector<std::array<Index, 3>> shapes{{1, 1, 1},      {0, 3, 2},     {300, 7, 261}, {5, 1500, 9},
                                                 {301, 140, 50}, {59, 523, 70}, {33, 261, 290}};
  for (const DType type : types()) {
    for (const auto& [m, k, n] : shapes) {
      for (Index variant = 0; variant < 8; ++variant) {
        check_product(m, k, n, variant, type);
      }
    }
  }
}

TEST(WideProducts, HaveTheSameBitsOnAnyThreadsAndVectors) {
  if (!cpu_has_avx2()) {
    GTEST_SKIP() << "this CPU has no AVX2";
  }
  const std::unique_ptr<Device> one = make_cpu_device(1);
  const std::unique_ptr<Device> many = make_cpu_device(5);
  const RandomMatrix a(*one, RandomKey(1), 300, 300);
  const RandomMatrix b(*one, RandomKey(2), 300, 300);
  const RandomMatrix out(*one, RandomKey(3), 300, 300);
  for (const bool flips : {false, true}) {
    const Product product{{a.tensor, flips}, {b.tensor, flips}, out.tensor};
    wide_gemm(*one, product);
    const std::vector<float> widest = read_tensor(*one, out.tensor);
    zero_tensor(*one, out.tensor);
    wide_gemm(*many, product, VectorWidth::avx2);
    EXPECT_EQ(read_tensor(*one, out.tensor), widest);
  }
}

TEST_P(Kernels, SumsOfColumnsAndOfEverything) {
  for (const auto& [rows, cols] :
       std::vector<std::pair<Index, Index>>{{1, 1}, {1, 2000}, {1000, 50}, {33, 600}, {17'000, 3}}) {
    const RandomMatrix x(device(), RandomKey(rows), rows, cols);
    const Index live = rows - rows / 3;
    std::vector<double> columns(cols, 1);
    std::vector<double> totals{1, 1};
    for (Index i = 0; i < rows * cols; ++i) {
      columns[i % cols] += x.values[i];
      totals[0] += x.values[i];
      totals[1] += i / cols < live ? std::pow(x.values[i], 2) : 0;
    }
    const Array<float> got_columns(device(), std::vector<float>(cols, 1));
    const Array<double> got_totals(device(), std::vector<double>{1, 1});
    const Array<std::int32_t> live_rows(device(), std::vector{static_cast<std::int32_t>(live)});
    add_column_sums(device(), x.tensor, got_columns.data());
    add_sum(device(), x.tensor, got_totals.data());
    add_sum_of_squares(device(), x.tensor, live_rows.data(), got_totals.data() + 1);
    EXPECT_TRUE(is_close(got_columns.to_host(), columns, 1e-5));
    EXPECT_NEAR(got_totals.to_host()[0], totals[0], 1e-3);
    EXPECT_NEAR(got_totals.to_host()[1], totals[1], 1e-5 * totals[1]);
  }
}

TEST_P(Kernels, ScanInPlace) {
  const Array<std::int32_t> numbers(device(), std::vector<std::int32_t>(5000, 1));
  inclusive_scan(device(), numbers.data(), numbers.data(), numbers.size());
  std::vector<std::int32_t> want(numbers.size());
  std::iota(want.begin(), want.end(), 1);
  EXPECT_EQ(numbers.to_host(), want);
}

// The sizes lie on both sides of a tile's end, and of the limits at which a GPU takes another sort.
TEST_P(Kernels, SegmentsKeepEachKeysPositionsInOrder) {
  const std::vector<std::pair<Index, Index>> cases{{1, 0},         {1, 1},        {511, 8192},  {512, 3},
                                                   {513, 8193},    {9000, 600},   {131'072, 2}, {131'073, 2},
                                                   {66'560, 2049}, {70'000, 8192}};
  Segments segments(device());
  for (const auto& [count, bound] : cases) {
    std::vector<std::int32_t> keys(count);
    std::vector<std::vector<std::int32_t>> want(bound);
    for (std::int32_t p = 0; p < count; ++p) {
      keys[p] = static_cast<std::int32_t>(RandomKey(count).below(p, bound + 1) - 1);
      if (keys[p] != kNone) {
        want[keys[p]].push_back(p);
      }
    }
    const Array<std::int32_t> device_keys(device(), keys);
    segments.group(device_keys.data(), count, bound);
    const auto order = download(device(), segments.view().order, count);
    const auto sorted_keys = download(device(), segments.view().sorted_keys, count);
    std::vector<std::vector<std::int32_t>> got;
    for (const Segments::Range range : download(device(), segments.view().ranges, bound)) {
      got.emplace_back(order.begin() + range.begin, order.begin() + range.end);
    }
    EXPECT_TRUE(got == want) << count << " positions of " << bound << " keys";
    EXPECT_TRUE(std::ranges::equal(order, sorted_keys, {}, [&](std::int32_t p) { return keys[p]; }));
  }
}

// One key has half the positions, which reaches every tier of the sum; others have none.
TEST_P(Kernels, SegmentSumsOfRandomKeys) {
  for (Index trial = 0; trial < 24; ++trial) {
    const RandomKey key(trial);
    const Index width = std::array<Index, 6>{1, 3, 8, 50, 70, 300}[trial % 6];
    const Index bound = std::array<Index, 4>{1, 8, 63, 3000}[trial / 6];
    const std::int32_t per_row = trial % 4 < 2 ? 1 : 7;
    const Index count = per_row * key.below(0, width > 50 ? 600 : 20'000 / per_row);
    std::vector<std::int32_t> keys(count);
    for (Index p = 0; p < count; ++p) {
      keys[p] = static_cast<std::int32_t>(key.with("hot").below(p, 2) == 0 ? bound / 2
                                                                           : key.below(p, bound + 1) - 1);
    }
    const Array<std::int32_t> device_keys(device(), keys);
    const std::vector<float> weights = random_values(key.with("weights"), count);
    const Array<float> device_weights(device(), weights);
    Segments segments(device());
    segments.group(device_keys.data(), count, bound);

    for (const DType type : types()) {
      const Index skip = trial % 5 == 0 ? 1 : 0;  // Makes the rows unaligned.
      const bool accumulate = trial % 2 == 0;
      const RandomMatrix rows(device(), key.with("rows"), count / per_row, width + skip, type);
      const RandomMatrix out(device(), key.with("out"), bound, width);
      segments.sum({rows.tensor.columns(skip, width), per_row > 1 ? device_weights.data() : nullptr, per_row},
                   {out.tensor, accumulate});
      std::vector<double> want(bound * width);
      std::copy_n(out.values.begin(), accumulate ? want.size() : 0, want.begin());
      for (Index p = 0; p < count; ++p) {
        for (Index c = 0; keys[p] != kNone && c < width; ++c) {
          want[keys[p] * width + c] += (per_row > 1 ? weights[p] : 1) * rows.at(p / per_row, skip + c);
        }
      }
      EXPECT_TRUE(is_close(read_tensor(device(), out.tensor), want, 2e-5)) << "trial " << trial;
    }
  }
}

TEST(ScatterSum, EqualsTheSegmentSum) {
  Device& cpu = device_named("cpu");
  for (const Index width : {1, 32, 50, 70}) {
    const RandomKey key(width);
    const RandomMatrix rows(cpu, key, 45, width);
    const std::vector<float> weights = random_values(key.with("weights"), 3 * rows.tensor.rows);
    std::vector<std::int32_t> keys(weights.size());
    for (Index p = 0; p < count_of(keys); ++p) {
      keys[p] = static_cast<std::int32_t>(key.below(p, 7) - 1);
    }
    const Terms terms{rows.tensor, weights.data(), 3};
    const RandomMatrix got(cpu, key, 8, width);
    const RandomMatrix want(cpu, key, 8, width);
    scatter_sum(cpu, keys.data(), terms, got.tensor);
    Segments segments(cpu);
    segments.group(keys.data(), count_of(keys), 8);
    segments.sum(terms, {want.tensor});
    EXPECT_TRUE(is_close(read_tensor(cpu, got.tensor), read_tensor(cpu, want.tensor), 1e-5)) << width;
  }
}

TEST_P(Kernels, AReplayedStepRunsEveryTimeAndFollowsMovedMemory) {
  const RandomMatrix x(device(), RandomKey(1), 1, 1);
  Array<double> total(device(), std::vector<double>{0});
  Replayer replayer(device());
  int host_runs = 0;
  const auto run_steps = [&] {
    for (int step = 0; step < 5; ++step) {
      replayer.run({1, 1}, [&] {
        ++host_runs;
        device().branch(Stream::tables, [&] { add_sum(device(), x.tensor, total.data()); });
        device().join(Stream::tables);
      });
    }
  };
  run_steps();
  EXPECT_NEAR(total.to_host().front(), 5 * x.at(0, 0), 1e-9);
  EXPECT_EQ(host_runs, device().is_cuda() ? 2 : 5);
  total = Array<double>(device(), std::vector<double>{0});
  run_steps();
  EXPECT_NEAR(total.to_host().front(), 5 * x.at(0, 0), 1e-9);
}

SHOAL_ON_EACH_DEVICE(Kernels);

}  // namespace
}  // namespace shoal::testing
