#pragma once

#include "shoal/framework/tensor.h"

namespace shoal {

// In fp32 with aligned rows, and valid until the next use of the device's workspace.
inline Tensor workspace_tensor(Device& device, Index rows, Index cols) {
  Tensor tensor{nullptr, rows, cols, padded(cols)};
  tensor.data = device.workspace(tensor.bytes());
  return tensor;
}

}  // namespace shoal
