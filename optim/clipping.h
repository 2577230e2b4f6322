#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/framework/array.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// What an update multiplies its gradients by.
struct ClipFactor {
  const double* squared_norm = nullptr;  // Null if nothing is clipped.
  float limit = 0;

  SHOAL_HOST_DEVICE float operator()() const {
    if (squared_norm == nullptr) {
      return 1;
    }
    const float norm = sqrtf(static_cast<float>(*squared_norm));
    return norm <= limit ? 1 : limit / norm;
  }
};

// The gradients of distinct table rows, each summed over all ranks, at the row's owner. An id with no row
// has zeros.
struct RowGradients {
  Tensor gradients;
  const std::int32_t* live_rows = nullptr;  // On the device.
  const Id* ids = nullptr;
};

// Limits the norm of all gradients together, dense and sparse, over all ranks.
class Clipper {
 public:
  // A limit of 0 clips nothing.
  Clipper(Device& device, double limit) : device_(device), limit_(limit), squared_norm_(device, 1) {}

  bool active() const { return limit_ > 0; }

  // Each gradient is given by one rank of `owners`.
  ClipFactor measure(std::span<const Tensor> dense, std::span<const RowGradients> rows, Communicator& owners);

 private:
  Device& device_;
  double limit_;
  Array<double> squared_norm_;
};

}  // namespace shoal
