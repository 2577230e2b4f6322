#include "shoal/io/row_finishing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"
#include "shoal/io/number_transform.h"
#include "shoal/io/side/side_table.h"

// Saved tables hold the ids that are made here, so these must never change.

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

constexpr Id kMissingBucket = -1;
constexpr std::uint64_t kGroupStride = 0x9E3779B97F4A7C15;
constexpr float kLargest = std::numeric_limits<float>::max();

void find_buckets(const std::vector<float>& boundaries, RowColumn& column) {
  for (const float number : column.numbers) {
    const Id passed = std::ranges::upper_bound(boundaries, number) - boundaries.begin();
    column.ids.push_back(std::isnan(number) ? kMissingBucket : passed);
  }
  column.offsets.resize(column.ids.size() + 1);
  std::iota(column.offsets.begin(), column.offsets.end(), 0);
  column.numbers.clear();
}

void set_apart(Index place, std::vector<Id>& ids) {
  const std::uint64_t salt = static_cast<std::uint64_t>(place) * kGroupStride;
  for (Id& id : ids) {
    id = static_cast<Id>(static_cast<std::uint64_t>(id) + salt);
  }
}

// A column that is not filled yet counts as one id.
Index checked_cross_size(const ColumnSpec& cross, const RowBlock& block, Index row) {
  Index size = 1;
  for (const std::size_t factor : cross.of) {
    const std::vector<Index>& offsets = block.columns[factor].offsets;
    if (row + 1 < count_of(offsets)) {
      size = std::min(size * (offsets[row + 1] - offsets[row]), kLargestCross + 1);
    }
  }
  require(size <= kLargestCross, "the cross {} has more than the limit of {} ids in one row", cross.name,
          kLargestCross);
  return size;
}

// Appends every combination of one id from each factor, the last factor varying fastest.
class Crosser {
 public:
  Crosser(const ColumnSpec& spec, const RowBlock& block, RowColumn& cross)
      : spec_(spec), block_(block), cross_(cross) {}

  void append_all_rows() {
    // The name keeps crosses apart that share a table.
    const RandomKey key = RandomKey(0).with(spec_.name);
    for (Index row = 0; row < block_.rows; ++row) {
      if (checked_cross_size(spec_, block_, row) > 0) {
        append(row, 0, key, 1);
      }
      cross_.offsets.push_back(count_of(cross_.ids));
    }
  }

 private:
  void append(Index row, std::size_t depth, RandomKey key, float weight) {
    if (depth == spec_.of.size()) {
      cross_.ids.push_back(static_cast<Id>(key.bits64(0)));
      if (cross_.weighted) {
        cross_.weights.push_back(weight);
      }
      return;
    }
    const RowColumn& factor = block_.columns[spec_.of[depth]];
    for (Index i = factor.offsets[row]; i < factor.offsets[row + 1]; ++i) {
      const float product = factor.weighted ? weight * factor.weights[i] : weight;
      append(row, depth + 1, key.with(factor.ids[i]), std::clamp(product, -kLargest, kLargest));
    }
  }

  const ColumnSpec& spec_;
  const RowBlock& block_;
  RowColumn& cross_;
};

}  // namespace

void check_cross_sizes(const RowFormat& format, const RowBlock& raw, Index first_row) {
  const auto is_list = [&](std::size_t column) {
    return format.columns[column].type == Type::id_list;
  };
  for (const ColumnSpec& spec : format.columns) {
    if (std::ranges::any_of(spec.of, is_list)) {
      for (Index row = first_row; row < raw.rows; ++row) {
        checked_cross_size(spec, raw, row);
      }
    }
  }
}

void RowFinisher::Scaling::apply(std::vector<float>& numbers) const {
  const std::size_t width = means.size();
  for (std::size_t first = 0; width > 0 && first < numbers.size(); first += width) {
    for (std::size_t source = 0; source < width; ++source) {
      const float scaled = (numbers[first + source] - means[source]) * factors[source];
      numbers[first + source] = std::min(std::max(scaled, -kLargest), kLargest);
    }
  }
}

RowFinisher::RowFinisher(RowFormat format, const NumberStatistics& statistics)
    : RowFinisher(std::move(format), [&](const ColumnSpec& spec) { return statistics.moments(spec); }) {}

RowFinisher::RowFinisher(RowFormat format, const MomentsOf& moments_of,
                         std::shared_ptr<const std::vector<SideTable>> sides)
    : format_(std::move(format)), sides_(std::move(sides)) {
  for (const ColumnSpec& spec : format_.columns) {
    Scaling& scaling = scalings_.emplace_back();
    if (spec.standardize) {
      for (const NumberStatistics::Moments& moments : moments_of(spec)) {
        scaling.means.push_back(moments.mean);
        scaling.factors.push_back(1 / moments.deviation);
      }
    }
  }
}

void RowFinisher::finish(RowBlock& block) const {
  if (sides_) {
    for (const SideTable& side : *sides_) {
      side.join(block);
    }
  }
  for (std::size_t c = 0; c < format_.columns.size(); ++c) {
    const ColumnSpec& spec = format_.columns[c];
    RowColumn& column = block.columns[c];
    if (spec.type == Type::number) {
      transform_numbers(spec, column.numbers);
      scalings_[c].apply(column.numbers);
    } else if (spec.type == Type::bucket) {
      find_buckets(spec.boundaries, column);
    }
    if (spec.place > 0) {
      set_apart(spec.place, column.ids);
    }
  }
  for (std::size_t c = 0; c < format_.columns.size(); ++c) {
    if (format_.columns[c].type == Type::cross) {
      Crosser(format_.columns[c], block, block.columns[c]).append_all_rows();
    }
  }
}

}  // namespace shoal
