#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "shoal/framework/random.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal::testing {

// Uniform on (-1, 1).
inline std::vector<float> random_values(RandomKey key, Index count) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = 2 * key.uniform(i) - 1;
  }
  return values;
}

// A random matrix on a device, with NaN in its gaps, and its values as they were rounded.
struct RandomMatrix {
  RandomMatrix(Device& device, RandomKey key, Index rows, Index cols, DType type = DType::f32)
      : buffer(device) {
    tensor = buffer.resize(rows, cols, type);
    device.fill(tensor.data, 0xff, tensor.bytes());
    write_tensor(device, tensor, random_values(key, rows * cols));
    values = read_tensor(device, tensor);
  }

  double at(Index r, Index c) const { return values[r * tensor.cols + c]; }

  TensorBuffer buffer;
  Tensor tensor;
  std::vector<float> values;
};

template <class T>
double largest_magnitude(const std::vector<T>& values) {
  double largest = 0;
  for (const T value : values) {
    largest = std::max<double>(largest, std::abs(value));
  }
  return largest;
}

// Every element is within `tolerance` times the largest magnitude of `want`. A NaN never is.
template <class Got, class Want>
::testing::AssertionResult is_close(const std::vector<Got>& got, const std::vector<Want>& want,
                                    double tolerance) {
  if (got.size() != want.size()) {
    return ::testing::AssertionFailure() << "got " << got.size() << " values, want " << want.size();
  }
  const double limit = tolerance * largest_magnitude(want);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool near = std::abs(static_cast<double>(got[i]) - static_cast<double>(want[i])) <= limit;
    if (!near) {
      return ::testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", want " << want[i] << " within " << limit;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace shoal::testing
