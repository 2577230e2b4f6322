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
  SHOAL_HOST_DEVICE Index source_of(Index place) const {
    return way == Way::inward ? rows.tokens[place] : place;
  }
  SHOAL_HOST_DEVICE Index target_of(Index place) const {
    return way == Way::inward ? place : rows.assignments[place];
  }
};

// For each expert, by_tokenᵀ by_place over its places, or the transpose of that.
//
// All places are cut into equal stretches, so that the work is even whatever the experts' load. An expert
// whose places go on into a further stretch gets a term there, which is added afterwards.
struct GroupedGradient {
  static constexpr std::int32_t kGrain = 64;

  // An expert's places within a stretch.
  struct Run {
    std::int32_t stretch, expert;
    std::int32_t begin, end;
  };

  ExpertRows::View rows;
  Tensor by_token, by_place;
  bool is_transposed;
  GradTensor stack;
  // Left to `grouped_gradient`.
  std::int32_t stretches = 1;
  Tensor terms;  // One for each stretch but the first.

  SHOAL_HOST_DEVICE Index height() const { return is_transposed ? by_place.cols : by_token.cols; }
  SHOAL_HOST_DEVICE GradTensor of_expert(Index expert) const {
    return {stack.tensor.slice(expert * height(), height()), stack.accumulate};
  }
  SHOAL_HOST_DEVICE Tensor term_of(Index stretch) const {
    return terms.slice((stretch - 1) * height(), height());
  }

  SHOAL_HOST_DEVICE GradTensor target_of(const Run& run) const {
    if (run.begin > rows.starts[run.expert]) {
      return {term_of(run.stretch)};
    }
    return of_expert(run.expert);
  }

  SHOAL_HOST_DEVICE std::int32_t stretch_length() const {
    return (rows.places() + stretches * kGrain - 1) / (stretches * kGrain) * kGrain;
  }

  template <class Visit>
  SHOAL_HOST_DEVICE void each_run(std::int32_t stretch, const Visit& visit) const {
    const std::int32_t first = stretch * stretch_length();
    const std::int32_t last = first + stretch_length();
    for (std::int32_t expert = rows.expert_at(first); expert < rows.experts && rows.starts[expert] < last;
         ++expert) {
      const std::int32_t start = rows.starts[expert];
      const Run run{stretch, expert, larger(start, first), smaller(start + rows.counts[expert], last)};
      if (run.begin < run.end) {
        visit(run);
      }
    }
  }
};

enum class GroupedKernels : std::uint8_t {
  reference,
  cpu,
  tiles,   // In bf16, on any GPU.
  hopper,  // These also fuse the activation.
};

// For experts between these widths.
GroupedKernels choose_grouped_kernels(const Device& device, bool tuned, DType type, Index width,
                                      Index hidden);
// Whether Hopper's are worth their large tiles, and can take those widths.
bool suits_hopper_kernels(Index width, Index hidden);
// The places of an expert begin at a multiple of this.
Index block_of(GroupedKernels kernels);

// For a gradient whose operands are so wide.
Index count_stretches(GroupedKernels kernels, Index places, Index by_token, Index by_place);

// `room` is temporary memory. On a GPU neither waits for it.
void grouped_product(Device& device, GroupedKernels kernels, const GroupedProduct& product,
                     TensorBuffer& room);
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
void activate_backward_on_hopper(Device& device, const GroupedProduct& product,
                                 const ExpertActivation& activation);

}  // namespace shoal
