// How a checkpoint's run state keeps the mean and deviation of each standardised number.
#pragma once

#include "shoal/io/number_statistics.h"

namespace shoal {

using Sums = std::map<std::string, double>;

Sums sums_of(const RowFormat& format, const NumberStatistics& statistics);
// Those of a checkpoint's sums.
Sums moments_among(const Sums& sums);
std::vector<NumberStatistics::Moments> moments_in(const Sums& sums, const ColumnSpec& spec);

}  // namespace shoal
