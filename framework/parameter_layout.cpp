#include "shoal/framework/parameter_layout.h"

#include <algorithm>

namespace shoal {

using Holding = Parameter::Holding;

ParameterLayout::ParameterLayout(std::vector<Parameter*> parameters, Index shares, Index begin,
                                 bool is_spread)
    : shares_(shares), range_{begin, begin}, is_spread_(is_spread) {
  for (Index i = 0; i < count_of(parameters); ++i) {
    parameters[i]->offset = i;  // Breaks ties.
  }
  std::ranges::sort(parameters, {}, [](const Parameter* parameter) {
    return std::tuple(parameter->holding, parameter->node, parameter->offset);
  });
  for (Parameter* parameter : parameters) {
    parameter->offset = range_.end;
    range_.end += parameter->span();
    if (parameter->holding != Holding::absent) {
      in_order_.push_back(parameter);
    }
  }
  range_.end = round_up(range_.end, grain());
}

Extent ParameterLayout::range_of(Holding holding) const {
  Extent range{range_.begin, range_.begin};
  for (const Parameter* parameter : in_order_) {
    range.begin += parameter->holding < holding ? parameter->span() : 0;
    range.end += parameter->holding <= holding ? parameter->span() : 0;
  }
  return range;
}

}  // namespace shoal
