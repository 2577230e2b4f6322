// From the rows that a decoder gives to those that a model reads.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "shoal/io/number_statistics.h"
#include "shoal/io/row_format.h"

namespace shoal {

class SideTable;

// The most ids that one cross may give in one row.
constexpr Index kLargestCross = 10'000;

// An InputError, which names no file, if a row of a raw block from `first_row` on has too large a cross.
// A decoder calls it to name the row; columns from side files count as one id.
void check_cross_sizes(const RowFormat& format, const RowBlock& raw, Index first_row);

// Several threads may use one at a time.
class RowFinisher {
 public:
  // `statistics` are those of the training rows.
  RowFinisher(RowFormat format, const NumberStatistics& statistics);
  // The same, from what a checkpoint keeps of them. Any `sides` are joined to each block.
  using MomentsOf = std::function<std::vector<NumberStatistics::Moments>(const ColumnSpec&)>;
  RowFinisher(RowFormat format, const MomentsOf& moments_of,
              std::shared_ptr<const std::vector<SideTable>> sides = {});

  // Transforms numbers, finds buckets, sets the members of a group apart and makes crosses, for all rows of a
  // raw block.
  void finish(RowBlock& block) const;

 private:
  // For each source of a column that is standardised.
  struct Scaling {
    std::vector<float> means;
    std::vector<float> factors;

    void apply(std::vector<float>& numbers) const;
  };

  RowFormat format_;
  std::shared_ptr<const std::vector<SideTable>> sides_;
  std::vector<Scaling> scalings_;  // For each column.
};

}  // namespace shoal
