#pragma once

#include "shoal/framework/parameter.h"

namespace shoal {

// A rank's parameters side by side, so that one kernel updates them and a gradient bucket is one range. They
// are ordered by their holding, and then as the graph is.
class ParameterLayout {
 public:
  ParameterLayout() = default;

  // Sets their offsets. They must outlive it.
  template <class Parameters>
  static ParameterLayout of(Parameters& parameters) {
    std::vector<Parameter*> all;
    all.reserve(parameters.size());
    for (Parameter& parameter : parameters) {
      all.push_back(&parameter);
    }
    return ParameterLayout(std::move(all));
  }

  // Without the absent ones.
  const std::vector<const Parameter*>& in_order() const { return in_order_; }
  Index size() const { return size_; }
  Extent range_of(Parameter::Holding holding) const;
  // Cuts it into about even shares of whole rows.
  std::vector<Extent> shares(Index count) const;

 private:
  explicit ParameterLayout(std::vector<Parameter*> parameters);

  std::vector<const Parameter*> in_order_;
  Index size_ = 0;
};

// The rows of a parameter's piece that lie in one of those shares.
Extent rows_within(const Parameter& parameter, Extent share);

}  // namespace shoal
