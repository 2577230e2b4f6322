#include "shoal/framework/launch_columns.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal {
namespace {

struct Elements {
  Tensor x;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const { return load(x, r, c); }
};

struct AddRuns {
  Tensor runs;
  float* totals;
  Index spacing;

  SHOAL_HOST_DEVICE void operator()(Index c, Lanes lanes) const {
    const float total = lanes.sum(runs.rows, [&](Index run) { return runs(run, c); });
    if (lanes.leader()) {
      totals[c * spacing] += total;
    }
  }
};

// Stage one of a full sum: partial[p] sums one run of rows, or of a lone row's or column's elements.
struct SumBlocks {
  Tensor x;
  const std::int32_t* live_rows;
  bool square;
  Index block_rows, block_cols;
  float* partial;

  SHOAL_HOST_DEVICE Index blocks_across() const { return ceil_div(x.cols, block_cols); }

  SHOAL_HOST_DEVICE void operator()(Index p, Lanes lanes) const {
    const Index first_row = p / blocks_across() * block_rows;
    const Index first_col = p % blocks_across() * block_cols;
    const Index end_row = smaller(first_row + block_rows, live_rows != nullptr ? Index{*live_rows} : x.rows);
    float total = 0;
    for (Index r = first_row; r < end_row; ++r) {
      total += lanes.sum(smaller(block_cols, x.cols - first_col), [&](Index c) {
        const float value = x(r, first_col + c);
        return square ? value * value : value;
      });
    }
    if (lanes.leader()) {
      partial[p] = total;
    }
  }
};

struct AddPartials {
  const float* partial;
  Index count;
  double* total;

  SHOAL_HOST_DEVICE void operator()(Index /*row*/, Lanes lanes) const {
    const float sum = lanes.sum(count, [&](Index p) { return partial[p]; });
    if (lanes.leader()) {
      *total += sum;
    }
  }
};

struct Copy {
  Tensor from;
  GradTensor to;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const { to.put(r, c, from(r, c)); }
};

struct Zero {
  Tensor x;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const { x.set(r, c, 0); }
};

void add_total(Device& device, const Tensor& x, const std::int32_t* live_rows, bool square, double* total) {
  if (x.rows * x.cols == 0) {
    return;
  }
  constexpr Index kBlockElements = 512;
  const Index block_cols = smaller(x.cols, kBlockElements);
  SumBlocks blocks{x, live_rows, square, kBlockElements / block_cols, block_cols, nullptr};
  const Index count = ceil_div(x.rows, blocks.block_rows) * blocks.blocks_across();
  blocks.partial = static_cast<float*>(device.workspace(count * Index{sizeof(float)}));
  for_rows(device, count, blocks);
  for_rows(device, 1, AddPartials{blocks.partial, count, total});
}

}  // namespace

void add_column_sums(Device& device, const Tensor& x, float* totals) {
  // `add_runs` reads down columns, which is slow for many rows.
  constexpr Index kMostRuns = 512;
  const Tensor all_totals{totals, 1, x.cols, x.cols};
  const Index count = run_count(x.rows);
  if (count <= kMostRuns) {
    add_column_sums(device, x.rows, Elements{x}, all_totals);
    return;
  }
  const Tensor runs = workspace_tensor(device, count + run_count(count), x.cols);
  const Tensor longer_runs = runs.slice(count, run_count(count));
  sum_runs(device, x.rows, Elements{x}, runs.slice(0, count));
  sum_runs(device, count, Elements{runs.slice(0, count)}, longer_runs);
  add_runs(device, longer_runs, all_totals);
}

void add_runs(Device& device, const Tensor& runs, const Tensor& totals) {
  for_rows(device, runs.cols, AddRuns{runs, totals.row<float>(0), totals.rows == 1 ? 1 : totals.stride});
}

void add_sum(Device& device, const Tensor& x, double* total) {
  add_total(device, x, nullptr, false, total);
}

void add_sum_of_squares(Device& device, const Tensor& x, const std::int32_t* live_rows, double* total) {
  add_total(device, x, live_rows, true, total);
}

void copy_tensor(Device& device, const Tensor& from, const GradTensor& to) {
  for_each(device, from.rows, from.cols, Copy{from, to});
}

void zero_tensor(Device& device, const Tensor& x) {
  for_each(device, x.rows, x.cols, Zero{x});
}

}  // namespace shoal
