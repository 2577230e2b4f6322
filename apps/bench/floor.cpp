#include <algorithm>
#include <chrono>
#include <cstring>

#include "shoal/bench/benchmarks.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/parallel.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {
namespace {

double best_ms(Device& device, const std::function<void()>& work) {
  double best = time_ms(device, work);
  for (int attempt = 0; attempt < 5; ++attempt) {
    best = std::min(best, time_ms(device, work));
  }
  return best;
}

// Counting what is read and what is written.
double bytes_per_ms(Device& device) {
  const Index bytes = Index{1} << (device.is_cuda() ? 30 : 28);
  Array<std::byte> from(device, bytes);
  const Array<std::byte> to(device, bytes);
  from.fill_bytes(1);
  const auto copy = [&] {
    if (device.is_cuda()) {
      device.copy(to.data(), from.data(), bytes);
      return;
    }
    parallel_ranges(device, bytes, bytes / 16, [&](Index begin, Index end) {
      std::memcpy(to.data() + begin, from.data() + begin, end - begin);
    });
  };
  return 2 * static_cast<double>(bytes) / best_ms(device, copy);
}

double operations_per_ms(Device& device, DType type) {
  const Index side = device.is_cuda() ? 4096 : 1024;
  TensorBuffer input(device);
  TensorBuffer output(device);
  std::vector<float> values(side * side);
  const RandomKey key(1);
  for (Index i = 0; i < count_of(values); ++i) {
    values[i] = key.uniform(i) - 0.5F;
  }
  write_tensor(device, input.resize(side, side, type), values);
  output.resize(side, side, type);
  constexpr int kProducts = 4;
  const auto multiply = [&] {
    for (int product = 0; product < kProducts; ++product) {
      gemm(device, input.view(), transposed(input.view()), {output.view()});
    }
  };
  return static_cast<double>(2 * side * side * side * kProducts) / best_ms(device, multiply);
}

}  // namespace

double time_ms(Device& device, const std::function<void()>& work) {
  device.synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  device.synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double floor_ms(Device& device, DType type, const Work& work) {
  return std::max(work.bytes / bytes_per_ms(device), work.operations / operations_per_ms(device, type));
}

}  // namespace shoal
