// Fused attention on tensor cores. A block keeps 64 rows of one side in registers and streams the other
// side through shared memory, so that no score reaches device memory. Backward has blocks of queries and
// blocks of keys, each of which owns its results; nothing is added atomically in floating point.
#include <type_traits>

#include "shoal/framework/kernel_cuda.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/weighting_cuda.h"

namespace shoal::detail {
namespace {

using namespace tiles;

constexpr int kSlab = 16;

template <class Weighting, int kWidth>
struct Shared {
  Tile<kWidth> first[2], second[2];
  union {
    typename Weighting::Query queries[2][kRows];
    typename Weighting::Key keys[2][kRows];
  };
  typename BiasCollector<Weighting>::Shared collector;
};

// The head and sequence of this block. The one after the last sequence is the padding.
struct Sequence {
  int sample, head, begin, length;
  bool is_padding;

  __device__ explicit Sequence(const AttentionInputs& in) {
    sample = blockIdx.x / static_cast<int>(in.heads);
    head = blockIdx.x % static_cast<int>(in.heads);
    is_padding = sample == in.jagged.samples;
    begin = in.jagged.offsets[sample];
    length = (is_padding ? static_cast<int>(in.jagged.tokens) : in.jagged.offsets[sample + 1]) - begin;
  }

  __device__ int tiles() const { return (length + kRows - 1) / kRows; }
  __device__ Tensor of(const Heads& heads) const { return heads[head].slice(begin, length); }
  // Rows past the end stand in as the last one, and are masked.
  __device__ int token(int position) const { return begin + min(position, length - 1); }

  template <int kWidth>
  __device__ void clear(const Heads& heads) const {
    for (int tile = blockIdx.y; tile < tiles(); tile += gridDim.y) {
      store(Sums<kWidth>{}, of(heads), tile * kRows);
    }
  }
};

// Streams tiles [begin, end) of two tensors, with a context for each row, through two stages. The block's
// own rows wait in stage 1, from where `take_own` reads them.
template <class Memory, class Context, class MakeContext, class TakeOwn, class Body>
__device__ void stream(Memory& shared, Context (&contexts)[2][kRows], const Tensor& first,
                       const Tensor& second, int begin, int end, const MakeContext& make_context,
                       const TakeOwn& take_own, const Body& body) {
  shared.first[0].start_load(first, begin * kRows);
  shared.second[0].start_load(second, begin * kRows);
  Context context = make_context(begin * kRows + threadIdx.x % kRows);
  for (int tile = begin; tile < end; ++tile) {
    const int stage = (tile - begin) % 2;
    if (threadIdx.x < kRows) {
      contexts[stage][threadIdx.x] = context;
    }
    finish_loads();
    if (tile == begin) {
      take_own();
      __syncthreads();
    }
    if (tile + 1 < end) {
      shared.first[1 - stage].start_load(first, (tile + 1) * kRows);
      shared.second[1 - stage].start_load(second, (tile + 1) * kRows);
      context = make_context((tile + 1) * kRows + threadIdx.x % kRows);
    }
    body(stage, tile * kRows);
  }
}

// What a block's own rows see of the other side. `of_row(position)` gives that for one of them.
template <class Seen>
struct Sight {
  Seen rows[2];  // This thread's.
  TokenSpan of_warp;
  TokenSpan tiles;  // The block's.

  template <class OfRow>
  __device__ Sight(int top, const OfRow& of_row) : rows{of_row(top + own_row(0)), of_row(top + own_row(1))} {
    const TokenSpan hull = hull_in_warp(of_row(top + lane()).hull().with(of_row(top + 32 + lane()).hull()));
    of_warp = hull_in_warp(rows[0].hull().with(rows[1].hull()));
    tiles = {hull.begin / kRows, (hull.end + kRows - 1) / kRows};
  }

  // body(row in the tile) for the slabs that this warp needs of the tile at `left`.
  template <class Body>
  __device__ void for_slabs(int left, const Body& body) const {
    const int end = min(of_warp.end - left, kRows);
#pragma unroll 1
    for (int r = max(of_warp.begin - left, 0) / kSlab * kSlab; r < end; r += kSlab) {
      body(r);
    }
  }
};

template <class Mask>
__device__ auto sight_of_queries(const Mask& mask, int top) {
  return Sight<decltype(mask.keys_of(0))>(top, [&](int query) { return mask.keys_of(query); });
}

template <class Mask>
__device__ auto sight_of_keys(const Mask& mask, int top) {
  return Sight<decltype(mask.queries_of(0))>(top, [&](int key) { return mask.queries_of(key); });
}

// Calls body(half, column, block, element) for each of this thread's elements of a slab.
template <class Body>
__device__ void for_elements(const Body& body) {
#pragma unroll
  for (int block = 0; block < 2; ++block) {
#pragma unroll
    for (int element = 0; element < 4; ++element) {
      body(element / 2, own_column(block, element), block, element);
    }
  }
}

// A block whose own rows are a tile of queries.
template <class Weighting, int kWidth>
struct QueryBlock {
  using Key = typename Weighting::Key;

  const AttentionInputs& in;
  const Weighting& weighting;
  const Sequence& sequence;
  Shared<Weighting, kWidth>& shared;
  int top;
  decltype(sight_of_queries(weighting.mask(in.jagged, 0), 0)) sight =
      sight_of_queries(weighting.mask(in.jagged, sequence.sample), top);
  typename Weighting::Query query[2];
  Fragments<kWidth> q;

  __device__ void start() {
    shared.first[1].start_load(sequence.of(in.q), top);
    for (int half = 0; half < 2; ++half) {
      query[half] = weighting.query(sequence.token(top + own_row(half)), sequence.head);
    }
  }

  __device__ bool sees(int half, int key) const { return sight.rows[half].has(key); }

  // Calls body(stage, row in the tile, position) for each slab of keys that this warp's queries see.
  template <class TakeOwn, class Body>
  __device__ void for_slabs(const TakeOwn& take_own, const Body& body) {
    const auto make_key = [&](int position) {
      return weighting.key(sequence.token(position));
    };
    stream(shared, shared.keys, sequence.of(in.k), sequence.of(in.v), sight.tiles.begin, sight.tiles.end,
           make_key, take_own,
           [&](int stage, int left) { sight.for_slabs(left, [&](int r) { body(stage, r, left + r); }); });
  }

  __device__ void find_log_sums() {
    float peak[2] = {-1e30F, -1e30F};
    float sum[2] = {};
    for_slabs([&] { q = shared.first[1].own_rows(); },
              [&](int stage, int r, int left) {
                const Sums<kSlab> dots = shared.first[stage].dots_with(q, r);
                for_elements([&](int half, int c, int block, int element) {
                  if (sees(half, left + c)) {
                    const float logit = weighting.scale * dots.block[block][element];
                    const float smaller_part = __expf(-fabsf(logit - peak[half]));
                    sum[half] = logit > peak[half] ? sum[half] * smaller_part + 1 : sum[half] + smaller_part;
                    peak[half] = fmaxf(peak[half], logit);
                  }
                });
              });
    for (int half = 0; half < 2; ++half) {
      float row_peak = fmaxf(peak[half], __shfl_xor_sync(~0U, peak[half], 1));
      row_peak = fmaxf(row_peak, __shfl_xor_sync(~0U, row_peak, 2));
      query[half].log_sum = row_peak + __logf(sum_lanes(sum[half] * __expf(peak[half] - row_peak), 1, 4));
      if (lane() % 4 == 0 && sees(half, 0)) {
        weighting.log_sums.set(sequence.begin + top + own_row(half), sequence.head, query[half].log_sum);
      }
    }
    __syncthreads();
  }

  __device__ void forward(const Heads& out) {
    constexpr bool kSoftmax = std::is_same_v<Weighting, CausalSoftmax>;
    start();
    if constexpr (kSoftmax) {
      find_log_sums();
    }
    const auto take_own = [&] {
      if (!kSoftmax) {
        q = shared.first[1].own_rows();
      }
    };
    Sums<kWidth> result;
    for_slabs(take_own, [&](int stage, int r, int left) {
      Sums<kSlab> dots = shared.first[stage].dots_with(q, r);
      for_elements([&](int half, int c, int block, int element) {
        float& dot = dots.block[block][element];
        const float weight = fast_slope(weighting, query[half], shared.keys[stage][r + c], dot, 0).weight;
        dot = sees(half, left + c) ? weight : 0;
      });
      shared.second[stage].add_weighted(dots, r, result);
    });
    store(result, sequence.of(out), top);
  }

  __device__ void backward(const AttentionGradients& gradients) {
    shared.second[1].start_load(sequence.of(gradients.d_out), top);
    start();
    BiasCollector<Weighting> collector(weighting, shared.collector);
    Fragments<kWidth> d_out;
    const auto take_own = [&] {
      q = shared.first[1].own_rows();
      d_out = shared.second[1].own_rows();
    };
    Sums<kWidth> dq;
    for_slabs(take_own, [&](int stage, int r, int left) {
      const Sums<kSlab> dots = shared.first[stage].dots_with(q, r);
      Sums<kSlab> slopes = shared.second[stage].dots_with(d_out, r);
      Key keys[2][2];
      for_elements([&](int half, int c, int block, int element) {
        float& slope = slopes.block[block][element];
        const Key& key = keys[block][element % 2] = shared.keys[stage][r + c];
        const float d_dot = fast_slope(weighting, query[half], key, dots.block[block][element], slope).d_dot;
        slope = sees(half, left + c) ? d_dot : 0;
      });
      shared.first[stage].add_weighted(slopes, r, dq);
      for_elements([&](int half, int /*c*/, int block, int element) {
        collector.add_pair(half, query[half], keys[block][element % 2], slopes.block[block][element]);
      });
      collector.add_slab(slopes, top + warp() * kWarpRows, left);
    });
    collector.finish();
    store(dq, sequence.of(gradients.dq), top);
  }
};

// The backward of a block whose own rows are a tile of keys.
template <class Weighting, int kWidth>
__device__ void key_block_backward(const AttentionInputs& in, const Weighting& weighting,
                                   const Sequence& sequence, Shared<Weighting, kWidth>& shared, int top,
                                   const AttentionGradients& gradients) {
  shared.first[1].start_load(sequence.of(in.k), top);
  shared.second[1].start_load(sequence.of(in.v), top);
  const typename Weighting::Key key[2] = {weighting.key(sequence.token(top + own_row(0))),
                                          weighting.key(sequence.token(top + own_row(1)))};
  Fragments<kWidth> k;
  Fragments<kWidth> v;
  const auto take_own = [&] {
    k = shared.first[1].own_rows();
    v = shared.second[1].own_rows();
  };
  const auto make_query = [&](int position) {
    return weighting.query(sequence.token(position), sequence.head);
  };
  const auto sight = sight_of_keys(weighting.mask(in.jagged, sequence.sample), top);
  Sums<kWidth> dk;
  Sums<kWidth> dv;
  stream(shared, shared.queries, sequence.of(in.q), sequence.of(gradients.d_out), sight.tiles.begin,
         sight.tiles.end, make_query, take_own, [&](int stage, int left) {
           sight.for_slabs(left, [&](int r) {
             Sums<kSlab> weights = shared.first[stage].dots_with(k, r);
             Sums<kSlab> slopes = shared.second[stage].dots_with(v, r);
             for_elements([&](int half, int c, int block, int element) {
               float& weight = weights.block[block][element];
               float& slope = slopes.block[block][element];
               const Slope pair =
                   fast_slope(weighting, shared.queries[stage][r + c], key[half], weight, slope);
               const bool seen = sight.rows[half].has(left + r + c);
               weight = seen ? pair.weight : 0;
               slope = seen ? pair.d_dot : 0;
             });
             shared.first[stage].add_weighted(slopes, r, dk);
             shared.second[stage].add_weighted(weights, r, dv);
           });
         });
  store(dk, sequence.of(gradients.dk), top);
  store(dv, sequence.of(gradients.dv), top);
}

extern __shared__ uint4 shared_memory[];

// Blocks start in the order of blockIdx.y, which therefore counts from the tile with the most work.
template <class Weighting, int kWidth>
__global__ void __launch_bounds__(kThreads)
    attention_forward(const __grid_constant__ AttentionInputs in, const __grid_constant__ Weighting weighting,
                      const __grid_constant__ Heads out) {
  await_earlier_kernels();
  auto& shared = *reinterpret_cast<Shared<Weighting, kWidth>*>(shared_memory);
  const Sequence sequence(in);
  const int tile = sequence.tiles() - 1 - static_cast<int>(blockIdx.y);
  if (sequence.is_padding) {
    sequence.clear<kWidth>(out);
  } else if (tile >= 0) {
    QueryBlock<Weighting, kWidth>{in, weighting, sequence, shared, tile * kRows}.forward(out);
  }
}

template <class Weighting, int kWidth>
__global__ void __launch_bounds__(kThreads, kWidth <= 64 ? 3 : 1)
    attention_backward(const __grid_constant__ AttentionInputs in,
                       const __grid_constant__ Weighting weighting,
                       const __grid_constant__ AttentionGradients gradients) {
  await_earlier_kernels();
  auto& shared = *reinterpret_cast<Shared<Weighting, kWidth>*>(shared_memory);
  const Sequence sequence(in);
  const int rank = blockIdx.y / 2;
  if (rank >= sequence.tiles()) {
    return;
  }
  if (sequence.is_padding) {
    sequence.clear<kWidth>(gradients.dq);
    sequence.clear<kWidth>(gradients.dk);
    sequence.clear<kWidth>(gradients.dv);
  } else if (blockIdx.y % 2 == 0) {
    QueryBlock<Weighting, kWidth>{in, weighting, sequence, shared, (sequence.tiles() - 1 - rank) * kRows}
        .backward(gradients);
  } else {
    key_block_backward(in, weighting, sequence, shared, rank * kRows, gradients);
  }
}

bool fits_shared_memory(std::size_t bytes) {
  int ordinal = 0;
  int most = 0;
  check_cuda(cudaGetDevice(&ordinal), "find the GPU");
  check_cuda(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal),
             "describe a GPU");
  return bytes <= static_cast<std::size_t>(most);
}

// Calls launch(width constant), if the tuned kernels cover these inputs.
template <class Weighting, class Launch>
bool with_tile_width(const AttentionInputs& in, const Launch& launch) {
  const Index width = larger(in.q.width, in.v.width);
  if (in.q.tensor.type != DType::bf16) {
    return false;
  }
  if (width > 128) {
    // These spill registers and are slow to compile, so only the STU has them.
    if constexpr (std::is_same_v<Weighting, MaskedSilu>) {
      if (fits_shared_memory(sizeof(Shared<Weighting, kMostHeadWidth>))) {
        launch(std::integral_constant<int, kMostHeadWidth>{});
        return true;
      }
    }
    return false;
  }
  if (width <= 32) {
    launch(std::integral_constant<int, 32>{});
  } else if (width <= 64) {
    launch(std::integral_constant<int, 64>{});
  } else {
    launch(std::integral_constant<int, 128>{});
  }
  return true;
}

template <class Weighting, int kWidth>
Grid grid_of(const AttentionInputs& in, int blocks_of_tile) {
  const dim3 blocks((in.jagged.samples + 1) * in.heads, blocks_of_tile * ceil_div(in.jagged.longest, kRows));
  return {blocks, kThreads, sizeof(Shared<Weighting, kWidth>)};
}

}  // namespace

template <class Weighting>
bool attend_cuda(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                 const Heads& out) {
  return with_tile_width<Weighting>(inputs, [&]<int kWidth>(std::integral_constant<int, kWidth>) {
    launch_kernel<attention_forward<Weighting, kWidth>>(device, grid_of<Weighting, kWidth>(inputs, 1), inputs,
                                                        weighting, out);
  });
}

template <class Weighting>
bool attend_backward_cuda(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                          const AttentionGradients& gradients) {
  return with_tile_width<Weighting>(inputs, [&]<int kWidth>(std::integral_constant<int, kWidth>) {
    launch_kernel<attention_backward<Weighting, kWidth>>(device, grid_of<Weighting, kWidth>(inputs, 2),
                                                         inputs, weighting, gradients);
  });
}

template bool attend_cuda(Device&, const AttentionInputs&, const MaskedSilu&, const Heads&);
template bool attend_backward_cuda(Device&, const AttentionInputs&, const MaskedSilu&,
                                   const AttentionGradients&);
template bool attend_cuda(Device&, const AttentionInputs&, const BiasedSilu&, const Heads&);
template bool attend_cuda(Device&, const AttentionInputs&, const CausalSoftmax&, const Heads&);
template bool attend_backward_cuda(Device&, const AttentionInputs&, const BiasedSilu&,
                                   const AttentionGradients&);
template bool attend_backward_cuda(Device&, const AttentionInputs&, const CausalSoftmax&,
                                   const AttentionGradients&);

}  // namespace shoal::detail
