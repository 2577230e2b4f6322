// Products in which each row has the matrix of its expert. Rows are gathered and scattered on the way.
#pragma once

#include "shoal/framework/gemm.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/moe/expert_activation.h"
#include "shoal/layers/moe/expert_rows.h"

namespace shoal {

struct GroupedProduct {
  enum class Way : std::uint8_t {
    inward,   // From rows by token to rows by place. Vacant places get zeros, up to the last expert's end.
    outward,  // From rows by place to rows by assignment.
  };

  ExpertRows::View rows;
  Way way;
  Tensor a;
  Operand stack;  // The experts' matrices, one below the other. Each is transposed by itself.
  Tensor out;

  SHOAL_HOST_DEVICE Tensor matrix(Index expert) const {
    const Index height = quotient(stack.tensor.rows, rows.experts);
    return stack.tensor.slice(expert * height, height);
  }
  // Either may be kNone.
  SHOAL_HOST_DEVICE Index source_of(Index place) const { return way == Way::inward ? rows.tokens[place] : place; }
  SHOAL_HOST_DEVICE Index target_of(Index place) const { return way == Way::inward ? place : rows.assignments[place]; }
};

// For each expert, by_tokenᵀ by_place over its places, or the transpose of that.
struct GroupedGradient {
  ExpertRows::View rows;
  Tensor by_token, by_place;
  bool is_transposed;
  GradTensor stack;
  Tensor spares;  // Left to `GroupedProducts`.

  SHOAL_HOST_DEVICE Index height() const { return is_transposed ? by_place.cols : by_token.cols; }
  SHOAL_HOST_DEVICE GradTensor target_of(const ExpertRows::Run& run) const {
    if (run.spare == kNone) {
      return {stack.tensor.slice(run.expert * height(), height()), stack.accumulate};
    }
    return {spares.slice(run.spare * height(), height())};
  }
};

enum class GroupedKernels : std::uint8_t {
  reference,
  cpu,
  tiles,   // In bf16, on any GPU.
  hopper,  // These also fuse the activation.
};

// For experts between these widths.
GroupedKernels choose_grouped_kernels(const Device& device, bool tuned, DType type, Index width, Index hidden);
// Whether Hopper's are worth their large tiles, and can take those widths.
bool suits_hopper_kernels(Index width, Index hidden);
// The places of an expert begin at a multiple of this.
Index block_of(GroupedKernels kernels);

// `room` is temporary memory. On a GPU neither waits for it.
void grouped_product(Device& device, GroupedKernels kernels, const GroupedProduct& product, TensorBuffer& room);
void grouped_gradient(Device& device, GroupedKernels kernels, GroupedGradient gradient, TensorBuffer& room);

namespace detail {
void grouped_product_cuda(Device& device, const GroupedProduct& product);
void grouped_gradient_cuda(Device& device, const GroupedGradient& gradient);
void outward_product_hopper(Device& device, const GroupedProduct& product);
void grouped_gradient_hopper(Device& device, const GroupedGradient& gradient);
}  // namespace detail

// Inward products whose results go straight into the activation, and not to `out`. Forward leaves `before`
// alone if it is not present. Backward fills a column of `d_weights` for each kHopperTileCols hidden ones.
constexpr Index kHopperTileCols = 256;
void activate_on_hopper(Device& device, const GroupedProduct& product, const ExpertActivation& activation);
void activate_backward_on_hopper(Device& device, const GroupedProduct& product, const ExpertActivation& activation);

}  // namespace shoal
