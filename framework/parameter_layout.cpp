#include "shoal/framework/parameter_layout.h"

#include <algorithm>

namespace shoal {

using Holding = Parameter::Holding;

ParameterLayout::ParameterLayout(std::vector<Parameter*> parameters) {
  for (Index i = 0; i < count_of(parameters); ++i) {
    parameters[i]->offset = i;  // Breaks ties.
  }
  std::ranges::sort(parameters, {}, [](const Parameter* parameter) {
    return std::tuple(parameter->holding, parameter->node, parameter->offset);
  });
  for (Parameter* parameter : parameters) {
    parameter->offset = size_;
    size_ += parameter->span();
    if (parameter->holding != Holding::absent) {
      in_order_.push_back(parameter);
    }
  }
}

Extent ParameterLayout::range_of(Holding holding) const {
  Extent range;
  for (const Parameter* parameter : in_order_) {
    range.begin += parameter->holding < holding ? parameter->span() : 0;
    range.end += parameter->holding <= holding ? parameter->span() : 0;
  }
  return range;
}

std::vector<Extent> ParameterLayout::shares(Index count) const {
  const auto start_of_row = [this](Index offset) {
    if (offset == size_) {
      return offset;
    }
    const Parameter& around = **(std::ranges::upper_bound(in_order_, offset, {}, &Parameter::offset) - 1);
    return around.offset + round_up(offset - around.offset, around.stride());
  };
  std::vector<Extent> result;
  for (Index share = 0; share < count; ++share) {
    const Extent even = shard_extent(size_, count, share);
    result.push_back({start_of_row(even.begin), start_of_row(even.end)});
  }
  return result;
}

Extent rows_within(const Parameter& parameter, Extent share) {
  const auto row_at = [&](Index offset) {
    return std::clamp<Index>((offset - parameter.offset) / parameter.stride(), 0, parameter.rows());
  };
  return {row_at(share.begin), row_at(share.end)};
}

}  // namespace shoal
