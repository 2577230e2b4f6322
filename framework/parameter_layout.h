#pragma once

#include "shoal/framework/parameter.h"

namespace shoal {

// A rank's parameters side by side, so that one kernel updates them and a gradient bucket is one range. They
// are ordered by their holding, and then as the graph is.
class ParameterLayout {
 public:
  ParameterLayout() = default;

  // Sets their offsets. They must outlive it. Its size can be cut into so many equal `shares`.
  template <class Parameters>
  static ParameterLayout of(Parameters& parameters, Index shares = 1) {
    std::vector<Parameter*> all;
    all.reserve(parameters.size());
    for (Parameter& parameter : parameters) {
      all.push_back(&parameter);
    }
    return ParameterLayout(std::move(all), shares);
  }

  // Without the absent ones.
  const std::vector<const Parameter*>& in_order() const { return in_order_; }
  Index size() const { return size_; }
  Extent range_of(Parameter::Holding holding) const;
  Index shares() const { return shares_; }
  // So can any multiple of this, into shares that start on 32 bytes.
  Index grain() const { return padded(1) * shares_; }

 private:
  ParameterLayout(std::vector<Parameter*> parameters, Index shares);

  std::vector<const Parameter*> in_order_;
  Index shares_ = 1;
  Index size_ = 0;
};

}  // namespace shoal
