#include <algorithm>

#include "shoal/framework/combine.h"
#include "shoal/framework/launch_packs.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal {
namespace {

constexpr Index kMostTerms = 8;  // Of one launch.

SHOAL_HOST_DEVICE Pack reduce(ReduceType type, const Pack& a, const Pack& b) {
  if (type == ReduceType::sum || type == ReduceType::avg) {
    return a + b;
  }
  if (type == ReduceType::product) {
    return a * b;
  }
  const bool takes_larger = type == ReduceType::max || type == ReduceType::any;
  Pack result = a;
  for (int i = 0; i < Pack::kSize; ++i) {
    const float other = b.values[i];
    // A NaN wins.
    if (other != other || (takes_larger ? other > a.values[i] : other < a.values[i])) {
      result.values[i] = other;
    }
  }
  return result;
}

struct Combine {
  std::array<Tensor, kMostTerms> terms;
  Index count;
  ReduceType type;
  float divisor;
  GradTensor to;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    Pack total = count > 0 ? load(terms[0], r, c) : Pack(type == ReduceType::product ? 1.0F : 0.0F);
    for (Index term = 1; term < kMostTerms; ++term) {
      if (term < count) {
        total = reduce(type, total, load(terms[term], r, c));
      }
    }
    if (divisor != 1) {
      total = Pack::of([](auto x, auto y) { return x / y; }, total, Pack(divisor));
    }
    store(to, r, c, total);
  }
};

void launch(Device& device, std::span<const Tensor> terms, const GradTensor& to, ReduceType type,
            Index divisor) {
  Combine kernel{{}, count_of(terms), type, static_cast<float>(divisor), to};
  std::ranges::copy(terms, kernel.terms.begin());
  for_packs(device, to.tensor.rows, to.tensor.cols, kernel);
}

}  // namespace

void combine(Device& device, std::span<const Tensor> terms, const GradTensor& to, ReduceType type,
             Index divisor) {
  if (to.tensor.rows * to.tensor.cols == 0) {
    return;
  }
  divisor *= type == ReduceType::avg ? std::max<Index>(count_of(terms), 1) : 1;
  std::vector<Tensor> left(terms.begin(), terms.end());
  while (count_of(left) > kMostTerms) {
    const Tensor so_far = workspace_tensor(device, to.tensor.rows, to.tensor.cols);
    launch(device, std::span(left).first(kMostTerms), {so_far}, type, 1);
    left.erase(left.begin() + 1, left.begin() + kMostTerms);
    left.front() = so_far;
  }
  launch(device, left, to, type, divisor);
}

}  // namespace shoal
