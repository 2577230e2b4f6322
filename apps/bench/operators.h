// What the benchmarks of single operators share.
#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

DType type_for(const Device& device);

// Normal. A GPU's clock depends on the values, and would flatter zeros.
void fill_randomly(Device& device, const Tensor& tensor, RandomKey key);

void require_agreement(Device& device, const std::vector<Tensor>& tuned,
                       const std::vector<Tensor>& reference);

// `make(tuned)` gives a workload that has run, and whose `results` are tensors.
template <class Make>
void require_agreement(Device& device, const Make& make) {
  require_agreement(device, make(true)->results(), make(false)->results());
  device.reset_peak_bytes();
}

// On a GPU, `step` is replayed as a CUDA graph.
BenchmarkResult time_repeats(Device& device, const Work& work, const std::function<void()>& step);

}  // namespace shoal
