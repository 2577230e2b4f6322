#include <algorithm>

#include "shoal/framework/launch_packs.h"
#include "shoal/layers/moe/grouped_products.h"

namespace shoal {
namespace {

using Way = GroupedProduct::Way;

struct ReferenceProduct {
  GroupedProduct job;

  SHOAL_HOST_DEVICE Pack times_matrix(Index source, const Tensor& matrix, Index c) const {
    Pack sums;
    for (Index k = 0; k < job.a.cols; ++k) {
      sums = sums + job.a(source, k) * load(matrix, k, c);
    }
    return sums;
  }

  SHOAL_HOST_DEVICE Pack times_transpose(Index source, const Tensor& matrix, Index c) const {
    Pack sums;
    for (int i = 0; i < Pack::kSize; ++i) {
      Pack terms;
      for (Index k = 0; c + i < matrix.rows && k < job.a.cols; k += Pack::kSize) {
        terms = terms + (load(job.a, source, k) * load(matrix, c + i, k)).first(job.a.cols - k);
      }
      sums.values[i] = terms.total();
    }
    return sums;
  }

  SHOAL_HOST_DEVICE void operator()(Index place, Index c) const {
    if (place >= job.rows.places() || job.target_of(place) == kNone) {
      return;
    }
    Pack sums;
    if (const Index source = job.source_of(place); source != kNone) {
      const Tensor matrix = job.matrix(job.rows.expert_at(place));
      sums = job.stack.transposed ? times_transpose(source, matrix, c) : times_matrix(source, matrix, c);
    }
    store(job.out, job.target_of(place), c, sums);
  }
};

struct ReferenceGradient {
  GroupedGradient job;

  SHOAL_HOST_DEVICE void operator()(Index row_of_all_stretches, Index c) const {
    const auto stretch = static_cast<std::int32_t>(quotient(row_of_all_stretches, job.height()));
    const Index r = row_of_all_stretches - stretch * job.height();
    job.each_run(stretch, [&](const GroupedGradient::Run& run) {
      Pack sums;
      for (Index place = run.begin; place < run.end; ++place) {
        const Index token = job.rows.tokens[place];
        sums = sums + (job.is_transposed ? job.by_place(place, r) * load(job.by_token, token, c)
                                         : job.by_token(token, r) * load(job.by_place, place, c));
      }
      store(job.target_of(run), r, c, sums);
    });
  }
};

// Adds an expert's further terms, or clears the gradient of one that has no run. A call takes a few rows if
// most find nothing to do.
struct FinishGradient {
  GroupedGradient job;
  Index rows_at_once;

  SHOAL_HOST_DEVICE Index calls_for_one() const {
    return quotient(job.height() + rows_at_once - 1, rows_at_once);
  }

  SHOAL_HOST_DEVICE void operator()(Index call, Index c) const {
    const Index expert = quotient(call, calls_for_one());
    const std::int32_t count = job.rows.counts[expert];
    const std::int32_t first = count > 0 ? job.rows.starts[expert] / job.stretch_length() : 0;
    const std::int32_t last = count > 0 ? (job.rows.starts[expert] + count - 1) / job.stretch_length() : 0;
    if (count > 0 ? first == last : job.stack.accumulate) {
      return;
    }
    const Tensor gradient = job.of_expert(expert).tensor;
    const Index top = (call - expert * calls_for_one()) * rows_at_once;
    for (Index r = top; r < smaller(top + rows_at_once, job.height()); ++r) {
      Pack sums = count > 0 ? load(gradient, r, c) : Pack();
      for (Index stretch = first + 1; stretch <= last; ++stretch) {
        sums = sums + load(job.term_of(stretch), r, c);
      }
      store(gradient, r, c, sums);
    }
  }
};

struct MoveRows {
  Tensor from, to;
  const std::int32_t* sources;  // One of the two is given.
  const std::int32_t* targets;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    store(to, targets != nullptr ? targets[r] : r, c, load(from, sources != nullptr ? sources[r] : r, c));
  }
};

Tensor gathered(Device& device, const Tensor& by_token, const ExpertRows::View& rows, Index expert,
                TensorBuffer& room) {
  const Tensor mine = room.resize(rows.counts[expert], by_token.cols);
  for_packs(device, mine.rows, mine.cols,
            MoveRows{by_token, mine, rows.tokens + rows.starts[expert], nullptr});
  return mine;
}

// The host can read the counts, so each expert is a plain product.
void multiply_on_cpu(Device& device, const GroupedProduct& job, TensorBuffer& room) {
  for (Index expert = 0; expert < job.rows.experts; ++expert) {
    const Index first = job.rows.starts[expert];
    const Index count = job.rows.counts[expert];
    const Operand matrix(job.matrix(expert), job.stack.transposed);
    if (job.way == Way::inward) {
      gemm(device, gathered(device, job.a, job.rows, expert, room), matrix, {job.out.slice(first, count)});
      continue;
    }
    const Tensor results = room.resize(count, job.out.cols);
    gemm(device, job.a.slice(first, count), matrix, {results});
    for_packs(device, count, results.cols, MoveRows{results, job.out, nullptr, job.rows.assignments + first});
  }
}

void find_gradient_on_cpu(Device& device, const GroupedGradient& job, TensorBuffer& room) {
  for (std::int32_t expert = 0; expert < job.rows.experts; ++expert) {
    const Tensor by_token = gathered(device, job.by_token, job.rows, expert, room);
    const Tensor by_place = job.by_place.slice(job.rows.starts[expert], by_token.rows);
    gemm(device, transposed(job.is_transposed ? by_place : by_token), job.is_transposed ? by_token : by_place,
         job.of_expert(expert));
  }
}

}  // namespace

bool suits_hopper_kernels(Index width, Index hidden) {
  constexpr Index kLeast = 128;
  return width >= kLeast && hidden >= kLeast && width == padded(width) && hidden == padded(hidden);
}

GroupedKernels choose_grouped_kernels(const Device& device, bool tuned, DType type,
                                      [[maybe_unused]] Index width, [[maybe_unused]] Index hidden) {
  if (!tuned || (device.is_cuda() && type != DType::bf16)) {
    return GroupedKernels::reference;
  }
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    return is_hopper() && suits_hopper_kernels(width, hidden) ? GroupedKernels::hopper
                                                              : GroupedKernels::tiles;
  }
#endif
  return GroupedKernels::cpu;
}

Index block_of(GroupedKernels kernels) {
  if (kernels == GroupedKernels::cpu) {
    return 1;
  }
  return kernels == GroupedKernels::hopper ? 256 : 64;
}

// Each costs a copy of one expert's gradient, so there are as few as keep an H100 evenly busy.
Index count_stretches(GroupedKernels kernels, Index places, Index by_token, Index by_place) {
  constexpr Index kShortest = 4 * Index{GroupedGradient::kGrain};
  constexpr Index kMost = 66;
  const bool is_hopper = kernels == GroupedKernels::hopper;
  const Index side = is_hopper ? kHopperTileCols : 64;
  const Index at_once = is_hopper ? 66 : 528;  // Tiles of that side.
  const Index tiles = ceil_div(by_token, side) * ceil_div(by_place, side);
  const Index most = std::clamp<Index>(places / kShortest, 1, kMost);
  Index count = 1;
  while (count < most && 10 * count * tiles < 9 * round_up(count * tiles, at_once)) {
    ++count;
  }
  return count;
}

void grouped_product(Device& device, GroupedKernels kernels, const GroupedProduct& product,
                     TensorBuffer& room) {
  if (kernels == GroupedKernels::cpu) {
    multiply_on_cpu(device, product, room);
  } else if (kernels == GroupedKernels::reference) {
    for_packs(device, product.rows.capacity, product.out.cols, ReferenceProduct{product});
#if SHOAL_HAS_CUDA
  } else if (kernels == GroupedKernels::hopper && product.way == Way::outward) {
    detail::outward_product_hopper(device, product);
  } else {
    detail::grouped_product_cuda(device, product);
#endif
  }
}

void grouped_gradient(Device& device, GroupedKernels kernels, GroupedGradient gradient, TensorBuffer& room) {
  if (kernels == GroupedKernels::cpu) {
    find_gradient_on_cpu(device, gradient, room);
    return;
  }
  const ExpertRows::View& rows = gradient.rows;
  const Index width = gradient.stack.tensor.cols;
  gradient.stretches = static_cast<std::int32_t>(
      count_stretches(kernels, rows.capacity, gradient.by_token.cols, gradient.by_place.cols));
  gradient.terms = room.resize((gradient.stretches - 1) * gradient.height(), width);
  if (kernels == GroupedKernels::reference) {
    for_packs(device, gradient.stretches * gradient.height(), width, ReferenceGradient{gradient});
#if SHOAL_HAS_CUDA
  } else if (kernels == GroupedKernels::hopper) {
    detail::grouped_gradient_hopper(device, gradient);
  } else {
    detail::grouped_gradient_cuda(device, gradient);
#endif
  }
  constexpr Index kLarge = Index{1} << 22;
  const FinishGradient finish{gradient, gradient.stack.tensor.rows * width >= kLarge ? 4 : 1};
  for_packs(device, rows.experts * finish.calls_for_one(), width, finish);
}

}  // namespace shoal
