#pragma once

#include <deque>

#include "shoal/framework/array.h"
#include "shoal/framework/parameter_layout.h"

namespace shoal {

// The memory of a rank's dense parameters. The gaps between rows hold zeros.
class ParameterStore {
 public:
  ParameterStore(Device& device, DType compute_type);

  Parameter& add(Parameter parameter);
  // Takes the same parameters as a rank's graph has them.
  void place(std::span<const Parameter> placed);
  // Makes room for the values alone, which are zeros.
  void allocate(StateShares shares = {});
  // Allocates gradients too, and draws the first values, which depend on the seed and each parameter's name
  // alone.
  void initialize(RandomKey seed, StateShares shares = {});

  // Those of all stages.
  const std::deque<Parameter>& all() const { return parameters_; }
  const std::vector<ParameterLayout>& layouts() const { return layouts_; }
  Index size() const { return layouts_.back().range().end; }

  float* values() const { return values_.data(); }
  float* gradients() const { return gradients_.data(); }
  // The values rounded to bf16, or null if the compute type is fp32. Who writes one must write the other.
  std::uint16_t* rounded_values() const { return rounded_.data(); }

  Tensor compute_view(const Parameter& parameter) const;
  // Takes this rank's piece of the whole parameter's `values`.
  void assign(const Parameter& parameter, const std::vector<float>& values);
  void clear_gradients();

 private:
  void fill(const Parameter& parameter, const std::function<float(Index place)>& value_at);

  Device& device_;
  DType compute_type_;
  std::deque<Parameter> parameters_;
  std::vector<ParameterLayout> layouts_;
  Array<float> values_;
  Array<float> gradients_;
  Array<std::uint16_t> rounded_;
};

// A range of an array that is laid out like a store's.
inline Tensor as_row(float* array, Extent range) {
  return {array + range.begin, 1, range.size(), range.size()};
}

}  // namespace shoal
