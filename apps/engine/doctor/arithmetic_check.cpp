#include "shoal/engine/doctor/arithmetic_check.h"

#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal::doctor {
namespace {

constexpr Index kSide = 320;

// Small whole numbers, whose products and sums are exact in any order, also from bf16.
std::vector<float> small_numbers(Index period) {
  std::vector<float> values(kSide * kSide);
  for (Index i = 0; i < count_of(values); ++i) {
    values[i] = static_cast<float>(i % period % 3) - 1;
  }
  return values;
}

std::vector<float> plain_product(const std::vector<float>& a, const std::vector<float>& b) {
  std::vector<float> product(kSide * kSide);
  for (Index row = 0; row < kSide; ++row) {
    for (Index inner = 0; inner < kSide; ++inner) {
      for (Index column = 0; column < kSide; ++column) {
        product[row * kSide + column] += a[row * kSide + inner] * b[inner * kSide + column];
      }
    }
  }
  return product;
}

void multiply_and_sum(Device& device, DType type) {
  const char* name = type == DType::bf16 ? "bf16" : "fp32";
  const std::vector<float> a = small_numbers(7);
  const std::vector<float> b = small_numbers(11);
  const std::vector<float> expected = plain_product(a, b);

  TensorBuffer left(device);
  TensorBuffer right(device);
  TensorBuffer product(device);
  write_tensor(device, left.resize(kSide, kSide, type), a);
  write_tensor(device, right.resize(kSide, kSide, type), b);
  gemm(device, left.view(), right.view(), GradTensor{product.resize(kSide, kSide)});
  ensure(read_tensor(device, product.view()) == expected, "a matrix product in {} is wrong", name);

  const Array<double> sum(device, std::vector{0.0});
  add_sum(device, product.view(), sum.data());
  ensure(sum.to_host().front() == std::accumulate(expected.begin(), expected.end(), 0.0), "a sum is wrong");
}

}  // namespace

Finding check_arithmetic(Communicator& ranks, Device& device) {
  const std::string errors = errors_of(ranks, [&] {
    multiply_and_sum(device, DType::f32);
    if (device.is_cuda()) {
      multiply_and_sum(device, DType::bf16);
    }
  });
  if (errors.empty()) {
    return {Status::ok, "arithmetic", "a matrix product and its sum are right on every rank"};
  }
  return {Status::failed, "arithmetic", errors,
          device.is_cuda() ? "If there is no kernel image, build with this GPU in CMAKE_CUDA_ARCHITECTURES. "
                             "Otherwise look at nvidia-smi -q there, and leave that GPU out."
                           : "Check the BLAS library and the memory of that host, or leave it out."};
}

}  // namespace shoal::doctor
