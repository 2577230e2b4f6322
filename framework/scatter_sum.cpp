#include "shoal/framework/scatter_sum.h"

#include <algorithm>
#include <array>

#include "shoal/framework/pack.h"
#include "shoal/framework/parallel.h"

namespace shoal {
namespace {

// A task sums one panel of columns over one run of rows into a table of its own.
constexpr Index kRuns = 8;
constexpr Index kVectors = 4;
constexpr Index kPanel = 8 * kVectors;
constexpr Index kMostKeys = 8192;

struct Scatter {
  const std::int32_t* keys;
  Terms terms;
  Index key_bound;
  float* tables;

  Index panels() const { return ceil_div(terms.rows.cols, kPanel); }

  // Row -1 takes the terms of kNone.
  float* table(Index run, Index panel) const {
    return tables + ((run * panels() + panel) * (key_bound + 1) + 1) * kPanel;
  }

  template <Index kCount>
  void add_row(Index row, Index left, float* sums) const {
    std::array<Float8, kCount> values;
    for (Index v = 0; v < kCount; ++v) {
      values[v] = load(terms.rows, row, left + 8 * v).first(terms.rows.cols - left - 8 * v).values;
    }
    for (Index p = row * terms.positions_per_row; p < (row + 1) * terms.positions_per_row; ++p) {
      float* sum = sums + keys[p] * kPanel;
      const float weight = keys[p] == kNone ? 0 : terms.weights[p];
      for (Index v = 0; v < kCount; ++v) {
        store8(sum + 8 * v, load8(sum + 8 * v) + weight * values[v]);
      }
    }
  }

  void operator()(Index task, Index /*end*/) const {
    const Index run = task / panels();
    const Index left = task % panels() * kPanel;
    float* sums = table(run, task % panels());
    std::fill(sums - kPanel, sums + key_bound * kPanel, 0.0F);
    const Index rows = ceil_div(terms.rows.rows, kRuns);
    with_vector_count<kVectors>(ceil_div(terms.rows.cols - left, 8), [&](auto count) {
      for (Index row = run * rows; row < std::min(terms.rows.rows, (run + 1) * rows); ++row) {
        add_row<count()>(row, left, sums);
      }
    });
  }
};

bool suits_scatter(Index positions, Index key_bound, Index width) {
  return key_bound <= kMostKeys && width <= 256 && positions > 2 * kRuns * key_bound;
}

}  // namespace

bool prefers_scatter_sum(const Device& device, Index positions, Index key_bound, Index width) {
  return !device.is_cuda() && suits_scatter(positions, key_bound, width);
}

Index scatter_or_sort_bytes(bool on_gpu, Index positions, Index batch_positions, Index key_bound,
                            Index width) {
  constexpr Index kWord = sizeof(float);
  if (!on_gpu && suits_scatter(batch_positions, key_bound, width)) {
    return kRuns * round_up(width, kPanel) * key_bound * kWord * 5 / 4;
  }
  // The order and the sorted keys; a GPU's sort takes both again, and the positions' own numbers.
  return positions * (on_gpu ? 5 : 2) * kWord + key_bound * Index{sizeof(Segments::Range)};
}

void scatter_sum(Device& device, const std::int32_t* keys, const Terms& terms, const Tensor& out) {
  Scatter scatter{keys, terms, out.rows, nullptr};
  const Index tasks = kRuns * scatter.panels();
  scatter.tables =
      static_cast<float*>(device.workspace(tasks * (out.rows + 1) * kPanel * Index{sizeof(float)}));
  parallel_ranges(device, tasks, 1, scatter);
  parallel_ranges(device, out.rows, 64, [scatter, out](Index begin, Index end) {
    for (Index key = begin; key < end; ++key) {
      for (Index c = 0; c < out.cols; c += Pack::kSize) {
        Float8 total{};
        for (Index run = 0; run < kRuns; ++run) {
          total += load8(scatter.table(run, c / kPanel) + key * kPanel + c % kPanel);
        }
        store(out, key, c, Pack(total));
      }
    }
  });
}

}  // namespace shoal
