#pragma once

#include <deque>
#include <string>

#include "shoal/framework/array.h"
#include "shoal/framework/initializer.h"
#include "shoal/framework/placement.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// A dense vector or matrix that is trained.
struct Parameter {
  std::string name;
  std::vector<Index> shape;  // Global.
  Initializer initializer;
  Distribution distribution;
  Distribution gradient_distribution;  // As backward leaves it: partial where ranks saw different rows.
  int node = 0;                        // Whose backward completes the gradient.
  Index offset = 0;                    // In the store's arrays.
  bool is_overwritten = false;         // Backward sets its gradient, which so needs no clearing.

  Index rows() const { return shape.size() == 2 ? shape.front() : 1; }
  Index cols() const { return shape.back(); }
  Index span() const { return rows() * padded(cols()); }

  // This parameter's part of any array laid out like the store's.
  Tensor within(float* array) const { return {array + offset, rows(), cols(), padded(cols()), DType::f32}; }
};

// All dense parameters side by side in graph order, so that one kernel updates them and a gradient bucket
// is one range. The gaps between rows hold zeros.
class ParameterStore {
 public:
  ParameterStore(Device& device, DType compute_type);

  Parameter& add(Parameter parameter);
  // Allocates and draws the first values, which depend on the seed and each parameter's name alone.
  void initialize(RandomKey seed);

  const std::deque<Parameter>& all() const { return parameters_; }
  Index size() const { return size_; }

  float* values() const { return values_.data(); }
  float* gradients() const { return gradients_.data(); }
  // The values rounded to bf16, or null if the compute type is fp32. Who writes one must write the other.
  std::uint16_t* rounded_values() const { return rounded_.data(); }

  Tensor compute_view(const Parameter& parameter) const;
  void assign(const Parameter& parameter, const std::vector<float>& values);
  void clear_gradients();

 private:
  Device& device_;
  DType compute_type_;
  std::deque<Parameter> parameters_;
  Index size_ = 0;
  Array<float> values_;
  Array<float> gradients_;
  Array<std::uint16_t> rounded_;
};

}  // namespace shoal
