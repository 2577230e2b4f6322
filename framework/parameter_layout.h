#pragma once

#include "shoal/framework/parameter.h"

namespace shoal {

// Into how many the optimizer's state is cut.
struct StateShares {
  Index of_copied = 1;
  Index of_spread = 1;  // Divides the other.
};

// Parameters of which the same ranks along the data axis have copies, side by side, so that one kernel
// updates them and a gradient bucket is one range. They are ordered by their holding, and then as the graph
// is.
class ParameterLayout {
 public:
  // Sets their offsets, and they must outlive the result. Experts that are spread have a second layout,
  // behind the first.
  template <class Parameters>
  static std::vector<ParameterLayout> of(Parameters& parameters, StateShares shares = {}) {
    std::vector<Parameter*> copied;
    std::vector<Parameter*> spread;
    for (Parameter& parameter : parameters) {
      (parameter.is_spread() ? spread : copied).push_back(&parameter);
    }
    std::vector layouts{ParameterLayout(std::move(copied), shares.of_copied, 0, false)};
    if (!spread.empty()) {
      layouts.push_back({std::move(spread), shares.of_spread, layouts.front().range().end, true});
    }
    return layouts;
  }

  bool is_spread() const { return is_spread_; }
  // Without the absent ones.
  const std::vector<const Parameter*>& in_order() const { return in_order_; }
  // In the store.
  Extent range() const { return range_; }
  Extent range_of(Parameter::Holding holding) const;
  // It can be cut into so many equal shares.
  Index size() const { return range_.size(); }
  Index shares() const { return shares_; }
  Index share() const { return size() / shares_; }
  // So can any multiple of this, into shares that start on 32 bytes.
  Index grain() const { return padded(1) * shares_; }

 private:
  ParameterLayout(std::vector<Parameter*> parameters, Index shares, Index begin, bool is_spread);

  std::vector<const Parameter*> in_order_;
  Index shares_;
  Extent range_;
  bool is_spread_;
};

}  // namespace shoal
