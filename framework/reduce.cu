#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"

namespace shoal {
namespace {

// Stage one of a column sum: row p of `partial` sums one run of rows.
struct SumRuns {
  Tensor x, partial;
  Index run;

  SHOAL_HOST_DEVICE void operator()(Index p, Lanes lanes) const {
    const Index end = smaller(x.rows, (p + 1) * run);
#ifdef __CUDA_ARCH__
    lanes.each(x.cols, [&](Index c) {
      float total = 0;
#pragma unroll 8
      for (Index r = p * run; r < end; ++r) {
        total += x(r, c);
      }
      partial.set(p, c, total);
    });
#else
    lanes.each(x.cols, [&](Index c) { partial.set(p, c, 0); });
    for (Index r = p * run; r < end; ++r) {
      lanes.each(x.cols, [&](Index c) { partial.set(p, c, partial(p, c) + x(r, c)); });
    }
#endif
  }
};

struct AddPartialColumns {
  Tensor partial;
  float* totals;

  SHOAL_HOST_DEVICE void operator()(Index c, Lanes lanes) const {
    const float total = lanes.sum(partial.rows, [&](Index p) { return partial(p, c); });
    if (lanes.leader()) {
      totals[c] += total;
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
  if (x.rows == 0) {
    return;
  }
  constexpr Index kRun = 32;
  Tensor partial{nullptr, ceil_div(x.rows, kRun), x.cols, padded(x.cols)};
  partial.data = device.workspace(partial.bytes());
  for_rows(device, partial.rows, SumRuns{x, partial, kRun});
  for_rows(device, x.cols, AddPartialColumns{partial, totals});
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

}  // namespace shoal
