#pragma once

#include "shoal/framework/array.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// The memory behind a tensor that the graph does not plan. It only grows.
class TensorBuffer {
 public:
  explicit TensorBuffer(Device& device) : bytes_(device) {}

  // With aligned rows. The contents are unspecified afterwards.
  Tensor resize(Index rows, Index cols, DType type = DType::f32) {
    return shape({nullptr, rows, cols, padded(cols), type});
  }

  // With no gaps, for rows that are sent or saved.
  Tensor resize_packed(Index rows, Index cols) { return shape({nullptr, rows, cols, cols, DType::f32}); }

  const Tensor& view() const { return view_; }
  void clear() { bytes_.fill_bytes(0); }

 private:
  Tensor shape(const Tensor& layout) {
    view_ = layout;
    view_.data = bytes_.resize(layout.bytes());
    return view_;
  }

  Array<std::byte> bytes_;
  Tensor view_;
};

}  // namespace shoal
