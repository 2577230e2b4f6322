#include "shoal/framework/parameters.h"

namespace shoal {

ParameterStore::ParameterStore(Device& device, DType compute_type)
    : device_(device), compute_type_(compute_type), values_(device), gradients_(device), rounded_(device) {}

Parameter& ParameterStore::add(Parameter parameter) {
  parameter.offset = size_;
  size_ += parameter.span();
  return parameters_.emplace_back(std::move(parameter));
}

void ParameterStore::initialize(RandomKey seed) {
  values_.resize(size_);
  gradients_.resize(size_);
  rounded_.resize(compute_type_ == DType::bf16 ? size_ : 0);
  values_.fill_bytes(0);
  gradients_.fill_bytes(0);
  rounded_.fill_bytes(0);
  for (const Parameter& parameter : parameters_) {
    const RandomKey key = seed.with("parameter").with(parameter.name);
    std::vector<float> values(parameter.rows() * parameter.cols());
    for (Index i = 0; i < count_of(values); ++i) {
      values[i] = parameter.initializer(key, i);
    }
    assign(parameter, values);
  }
}

void ParameterStore::clear_gradients() {
  Index begin = 0;
  const auto clear_up_to = [&](Index end) {
    device_.fill(gradients() + begin, 0, (end - begin) * Index{sizeof(float)});
  };
  for (const Parameter& parameter : parameters_) {
    if (parameter.is_overwritten) {
      clear_up_to(parameter.offset);
      begin = parameter.offset + parameter.span();
    }
  }
  clear_up_to(size_);
}

Tensor ParameterStore::compute_view(const Parameter& parameter) const {
  Tensor view = parameter.within(values());
  if (compute_type_ == DType::bf16) {
    view.data = rounded_values() + parameter.offset;
    view.type = DType::bf16;
  }
  return view;
}

void ParameterStore::assign(const Parameter& parameter, const std::vector<float>& values) {
  write_tensor(device_, parameter.within(values_.data()), values);
  if (compute_type_ == DType::bf16) {
    write_tensor(device_, compute_view(parameter), values);
  }
}

}  // namespace shoal
