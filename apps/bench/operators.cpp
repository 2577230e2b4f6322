#include "shoal/bench/operators.h"

#include <cmath>

#include "shoal/framework/replay.h"

namespace shoal {

DType type_for(const Device& device) {
  return device.is_cuda() ? DType::bf16 : DType::f32;
}

void fill_randomly(Device& device, const Tensor& tensor, RandomKey key) {
  constexpr Index kDistinctRows = 1021;
  std::vector<float> values(tensor.rows * tensor.cols);
  const Index period = kDistinctRows * tensor.cols;
  for (Index i = 0; i < count_of(values); ++i) {
    values[i] = i < period ? key.normal(i) : values[i - period];
  }
  write_tensor(device, tensor, values);
}

void require_agreement(Device& device, const std::vector<Tensor>& tuned,
                       const std::vector<Tensor>& reference) {
  constexpr double kTolerance = 0.02;  // Of the norm of a result.
  for (std::size_t result = 0; result < tuned.size(); ++result) {
    const std::vector<float> got = read_tensor(device, tuned[result]);
    const std::vector<float> want = read_tensor(device, reference[result]);
    double difference = 0;
    double norm = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      difference += std::pow(got[i] - want[i], 2);
      norm += std::pow(want[i], 2);
    }
    ensure(norm > 0 && difference <= kTolerance * kTolerance * norm,
           "result {} of the tuned kernels is off the reference by {} of its norm", result,
           std::sqrt(difference / norm));
  }
}

BenchmarkResult time_repeats(Device& device, const Work& work, const std::function<void()>& step) {
  const int repeats = device.is_cuda() ? 10 : 1;
  const int timings = device.is_cuda() ? 15 : 3;
  Replayer replayer(device);
  const auto run = [&] {
    for (int repeat = 0; repeat < repeats; ++repeat) {
      replayer.run({}, step);
    }
  };
  run();
  BenchmarkResult result;
  for (int timing = 0; timing < timings; ++timing) {
    result.milliseconds.push_back(time_ms(device, run) / repeats);
  }
  result.peak_bytes = device.peak_bytes();
  result.floor_ms = floor_ms(device, type_for(device), work);
  return result;
}

}  // namespace shoal
