#include "shoal/framework/parameters.h"

#include <algorithm>

namespace shoal {

ParameterStore::ParameterStore(Device& device, DType compute_type)
    : device_(device), compute_type_(compute_type), values_(device), gradients_(device), rounded_(device) {}

Parameter& ParameterStore::add(Parameter parameter) {
  return parameters_.emplace_back(std::move(parameter));
}

void ParameterStore::place(std::span<const Parameter> placed) {
  std::ranges::copy(placed, parameters_.begin());
}

void ParameterStore::allocate(StateShares shares) {
  layouts_ = ParameterLayout::of(parameters_, shares);
  values_.resize(size());
  rounded_.resize(compute_type_ == DType::bf16 ? size() : 0);
  values_.fill_bytes(0);
  rounded_.fill_bytes(0);
}

void ParameterStore::initialize(RandomKey seed, StateShares shares) {
  allocate(shares);
  gradients_.resize(size());
  gradients_.fill_bytes(0);
  for (const Parameter& parameter : parameters_) {
    const RandomKey key = seed.with("parameter").with(parameter.name);
    fill(parameter, [&](Index place) { return parameter.initializer(key, place); });
  }
}

void ParameterStore::clear_gradients() {
  Index begin = 0;
  const auto clear_up_to = [&](Index end) {
    device_.fill(gradients() + begin, 0, (end - begin) * Index{sizeof(float)});
  };
  for (const ParameterLayout& layout : layouts_) {
    for (const Parameter* parameter : layout.in_order()) {
      if (parameter->is_overwritten) {
        clear_up_to(parameter->offset);
        begin = parameter->offset + parameter->span();
      }
    }
  }
  clear_up_to(size());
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
  fill(parameter, [&](Index place) { return values[place]; });
}

void ParameterStore::fill(const Parameter& parameter, const std::function<float(Index)>& value_at) {
  const std::vector<Index> places = parameter.places();
  std::vector<float> piece(places.size());
  std::ranges::transform(places, piece.begin(), value_at);
  write_tensor(device_, parameter.within(values_.data()), piece);
  if (compute_type_ == DType::bf16) {
    write_tensor(device_, compute_view(parameter), piece);
  }
}

}  // namespace shoal
