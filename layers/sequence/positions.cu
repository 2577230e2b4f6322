#include "shoal/framework/error.h"
#include "shoal/framework/launch_packs.h"
#include "shoal/layers/sequence/positions.h"

namespace shoal {
namespace {

// Right for any two times. The division and the root round correctly, so both devices agree on the edges.
SHOAL_HOST_DEVICE std::int32_t bucket_of(const PositionRule& rule, std::int64_t now, std::int64_t time,
                                         Index buckets) {
  const std::uint64_t age =
      time < now ? static_cast<std::uint64_t>(now) - static_cast<std::uint64_t>(time) : 0;
  const float increments = larger(static_cast<float>(age), 1e-6F) / rule.increment;
  // In fp32, the logarithms of a CPU and a GPU may differ in their last bit.
  const float bucket =
      rule.has_log_buckets ? static_cast<float>(log(static_cast<double>(increments))) : sqrtf(increments);
  return static_cast<std::int32_t>(smaller(larger(bucket, 0.0F), static_cast<float>(buckets - 1)));
}

struct ChooseRows {
  Jagged jagged;
  PositionRule rule;
  Index positions, buckets;
  std::int32_t* position_rows;
  std::int32_t* time_rows;

  SHOAL_HOST_DEVICE void operator()(Index token) const {
    position_rows[token] = time_rows[token] = kNone;
    if (jagged.is_padding(token)) {
      return;
    }
    const Index sample = jagged.sample_of(token);
    const Index targets = Index{jagged.targets_of(sample)} * (rule.interleaves_targets ? 2 : 1);
    const Index history = larger<Index>(jagged.length(sample) - targets, 0);
    const Index i = jagged.position(token);
    Index position = smaller(i, history);
    if (rule.times != nullptr) {
      position = i < rule.contextual ? i : rule.contextual + larger<Index>(history - i, 0);
      const std::int64_t now =
          rule.query_times != nullptr ? rule.query_times[sample] : rule.times[jagged.offsets[sample + 1] - 1];
      time_rows[token] = bucket_of(rule, now, rule.times[token], buckets);
    }
    position_rows[token] = static_cast<std::int32_t>(smaller(position, positions - 1));
  }
};

struct Addition {
  const std::int32_t* position_rows;
  const std::int32_t* time_rows;
  PositionTables tables;
  float alpha;
  Tensor x, y;
};

struct AddElement : Addition {
  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const float position = position_rows[r] != kNone ? tables.positions(position_rows[r], c) : 0;
    const float time = time_rows[r] != kNone ? tables.times(time_rows[r], c) : 0;
    y.set(r, c, alpha * x(r, c) + (position + time));
  }
};

struct AddPack : Addition {
  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const std::int32_t position_row = position_rows[r];
    const std::int32_t time_row = time_rows[r];
    const Pack input = load(x, r, c);
    const Pack position = position_row != kNone ? load(tables.positions, position_row, c) : Pack();
    const Pack time = time_row != kNone ? load(tables.times, time_row, c) : Pack();
    store(y, r, c, alpha * input + (position + time));
  }
};

// The reference: a worker takes one column through all tokens.
struct ScatterColumn {
  const std::int32_t* rows;
  Tensor dy, d_table;

  SHOAL_HOST_DEVICE void operator()(Index c) const {
    for (Index r = 0; r < dy.rows; ++r) {
      if (rows[r] != kNone) {
        d_table.row<float>(rows[r])[c] += dy(r, c);
      }
    }
  }
};

struct ScaleGradient {
  float alpha;
  Tensor dy;
  GradTensor dx;
  Index step;

  SHOAL_HOST_DEVICE void operator()(Index first, Index c) const {
    for (Index r = first; r < dy.rows; r += step) {
      store(dx, r, c, alpha * load(dy, r, c));
    }
  }
};

}  // namespace

void Positions::require_fit(const Tensor& table, std::string_view noun, const Tensor& x) const {
  require(table.rows > 0, "layer '{}': the table of {} has no rows", layer_, noun);
  require(table.cols == x.cols, "layer '{}': the input has width {}, but the table of {} has width {}",
          layer_, x.cols, noun, table.cols);
}

void Positions::add(const Jagged& jagged, const PositionRule& rule, const PositionTables& tables, float alpha,
                    const Tensor& x, const Tensor& y) {
  require(x.rows == jagged.tokens, "layer '{}': the input has {} rows, but the batch has {} tokens", layer_,
          x.rows, jagged.tokens);
  require_fit(tables.positions, "positions", x);
  if (rule.times != nullptr) {
    require_fit(tables.times, "times", x);
  }
  reachable_positions_ = smaller(tables.positions.rows, rule.contextual + jagged.longest + 1);
  std::int32_t* rows = rows_.resize(2 * x.rows);
  for_each(device_, x.rows,
           ChooseRows{jagged, rule, tables.positions.rows, tables.times.rows, rows, rows + x.rows});
  const Addition addition{rows, rows + x.rows, tables, alpha, x, y};
  if (tuned_) {
    for_packs(device_, x.rows, x.cols, AddPack{addition});
  } else {
    for_each(device_, x.rows, x.cols, AddElement{addition});
  }
}

void Positions::backward(float alpha, const Tensor& dy, const GradTensor& dx,
                         const PositionTables& d_tables) {
  device_.branch(Stream::weights_even, [&] {
    add_gradient(rows_.data(), by_position_, dy, d_tables.positions.slice(0, reachable_positions_));
  });
  if (d_tables.times.present()) {
    device_.branch(Stream::weights_odd,
                   [&] { add_gradient(rows_.data() + dy.rows, by_time_, dy, d_tables.times); });
  }
  find_input_gradient(alpha, dy, dx);
  device_.join(Stream::weights_even);
  device_.join(Stream::weights_odd);
}

void Positions::find_input_gradient(float alpha, const Tensor& dy, const GradTensor& dx) const {
  // Few enough to leave room on a GPU for the sorts of the tables' gradients, which mostly wait.
  constexpr Index kMostThreads = Index{1} << 17;
  const Index step =
      device_.is_cuda() ? smaller(ceil_div(kMostThreads * Pack::kSize, dy.cols), dy.rows) : dy.rows;
  for_packs(device_, step, dy.cols, ScaleGradient{alpha, dy, dx, step});
}

void Positions::add_gradient(const std::int32_t* rows, Segments& segments, const Tensor& dy,
                             const Tensor& d_table) {
  if (!tuned_) {
    for_each(device_, dy.cols, ScatterColumn{rows, dy, d_table});
    return;
  }
  segments.group(rows, dy.rows, d_table.rows);
  segments.sum({dy}, {d_table, true});
}

}  // namespace shoal
