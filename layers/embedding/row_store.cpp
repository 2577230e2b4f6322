#include "shoal/layers/embedding/row_store.h"

namespace shoal {

RowStore::RowStore(Device& device, const TableSpec& spec, Index most_rows, Place place) {
  const auto reserve = [&](Index row_bytes) {
    return place == Place::host ? device.reserve_on_host(most_rows * row_bytes)
                                : device.reserve(most_rows * row_bytes);
  };
  weights_ = reserve(spec.dim * size_of(spec.precision));
  arrays_.weights = Rows::packed(weights_->data(), spec.dim, spec.precision);
  arrays_.state_width = static_cast<std::int32_t>(spec.rule.state_width(spec.dim));
  for (float** state : {&arrays_.first, &arrays_.second}) {
    if (states_.size() < spec.state_names().size()) {
      states_.push_back(reserve(arrays_.state_width * size_of(DType::f32)));
      *state = reinterpret_cast<float*>(states_.back()->data());
    }
  }
}

Index RowStore::row_bytes(const TableSpec& spec) {
  return spec.dim * size_of(spec.precision) +
         count_of(spec.state_names()) * spec.rule.state_width(spec.dim) * size_of(DType::f32);
}

Rows RowStore::state(std::size_t index) const {
  return Rows::packed(states_[index]->data(), arrays_.state_width, DType::f32);
}

void RowStore::grow(Index rows) {
  weights_->commit(rows * arrays_.weights.pitch);
  for (const std::unique_ptr<Reservation>& state : states_) {
    state->commit(rows * arrays_.state_width * size_of(DType::f32));
  }
}

}  // namespace shoal
