// The frame of the Hopper attention kernels. A block of threads stays on its multiprocessor, and takes 128
// rows of one side at a time: its own rows. One warp copies them and then streams those tiles of the other
// side that they see. Two warpgroups take turns on the tensor cores, so that one finds its weights while
// the other multiplies.
//
// A `Sweep` says what is computed:
//   kOwnsQueries, kWidth, kTileRows, kOwnTiles, kStages
//   kOwnsInRegisters      its own rows move to registers, and its two products of a tile share one turn
//   start(own tiles, top) with sums of zero
//   score(stage)          starts the products of its own rows with a tile
//   hide(i), weigh()      clears a score; turns the scores into weights
//   gather(stage)         starts adding the weighted tile to the sums
//   settle_scores(), settle_sums(), store(...)
#pragma once

#include "shoal/framework/tiles_hopper.h"
#include "shoal/layers/sequence/attention_plan_hopper.h"

namespace shoal::hopper {

constexpr int kGroups = kOwnRows / kGroupRows;
constexpr int kPipelineThreads = (1 + kGroups) * kGroupThreads;
constexpr int kConsumerWarps = kGroups * kGroupThreads / 32;

struct SweepArguments {
  CUtensorMap own[2];
  CUtensorMap streamed[2];
  Heads results[2];
  MaskedSilu weighting;
  Plan plan;
  int* taken;
  int heads;
};

struct OwnBlock {
  RowBlock rows;
  int head;

  __device__ int top() const { return rows.number * kOwnRows; }
};

struct StreamedTile {
  int left;  // Its first position.
  bool is_last;
};

template <class Sweep>
struct Pipeline {
  BoxedTile<kOwnRows, Sweep::kWidth> own[Sweep::kOwnTiles];
  BoxedTile<Sweep::kTileRows, Sweep::kWidth> stages[Sweep::kStages][2];
  OwnBlock block;
  StreamedTile tiles[Sweep::kStages];
  Barrier own_full, own_free, full[Sweep::kStages], free[Sweep::kStages];
};

template <int kStages>
struct Cursor {
  int stage = 0;
  int phase = 0;

  __device__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      phase ^= 1;
    }
  }
};

// Rows past the end stand in as the last one, so that they call for no masking. They are never stored.
template <class Sweep>
__device__ auto seen_by(const MaskRule& rule, const RowBlock& rows, int position) {
  const SequenceMask mask(rule, rows.length, rows.targets);
  if constexpr (Sweep::kOwnsQueries) {
    return mask.keys_of(min(position, rows.length - 1));
  } else {
    return mask.queries_of(min(position, rows.length - 1));
  }
}

template <class Sweep>
class Producer {
 public:
  __device__ Producer(const SweepArguments& arguments, Pipeline<Sweep>& pipeline)
      : arguments_(arguments), pipeline_(pipeline) {}

  __device__ void run() {
    for (int phase = 1;; phase ^= 1) {
      const OwnBlock block = take_block();
      const auto seen = hulls_of(block);
      const int first = next_tile(seen, 0);
      // Own rows that stay in shared memory are free only at the end of the block before.
      const bool streams_first = !Sweep::kOwnsInRegisters && block.rows.length > 0;
      const int next = streams_first ? stream_tile(block, seen, first) : first;
      pipeline_.own_free.await(phase);
      __syncwarp();
      if (is_leader()) {
        load_own(block);
      }
      if (block.rows.length == 0) {
        return;
      }
      for (int left = next; left != kNoTile;) {
        left = stream_tile(block, seen, left);
      }
    }
  }

 private:
  static constexpr int kNoTile = 1 << 30;
  using Seen = decltype(seen_by<Sweep>({}, {}, 0));

  __device__ static bool is_leader() { return threadIdx.x == 0; }

  // Under a causal mask the last queries and the first keys have the most work.
  __device__ OwnBlock take_block() const {
    const int ticket = __shfl_sync(~0U, is_leader() ? atomicAdd(arguments_.taken, 1) : 0, 0);
    if (ticket / arguments_.heads >= arguments_.plan.counts->blocks) {
      return {};
    }
    RowBlock rows = arguments_.plan.blocks[ticket / arguments_.heads];
    if constexpr (Sweep::kOwnsQueries) {
      rows.number = (rows.length - 1) / kOwnRows - rows.number;
    }
    return {rows, ticket % arguments_.heads};
  }

  // Each span apart, as a window may leave much unseen between them.
  __device__ Seen hulls_of(const OwnBlock& block) const {
    Seen hulls;
#pragma unroll 1
    for (int r = threadIdx.x; r < kOwnRows; r += 32) {
      const Seen seen = seen_by<Sweep>(arguments_.weighting.rule, block.rows, block.top() + r);
#pragma unroll
      for (std::size_t i = 0; i < hulls.spans.size(); ++i) {
        hulls.spans[i] = hulls.spans[i].with(seen.spans[i]);
      }
    }
#pragma unroll
    for (TokenSpan& span : hulls.spans) {
      span = hull_in_warp(span);
    }
    return hulls;
  }

  __device__ static int next_tile(const Seen& seen, int from) {
    int next = kNoTile;
#pragma unroll
    for (const TokenSpan& span : seen.spans) {
      next = span.end > from ? min(next, max(span.begin, from)) : next;
    }
    return next / Sweep::kTileRows * Sweep::kTileRows;
  }

  __device__ void load_own(const OwnBlock& block) {
    pipeline_.block = block;
    if (block.rows.length == 0) {
      pipeline_.own_full.arrive();
      return;
    }
    pipeline_.own_full.arrive_expecting(sizeof(pipeline_.own));
#pragma unroll
    for (int i = 0; i < Sweep::kOwnTiles; ++i) {
      pipeline_.own[i].start_load(arguments_.own[i], block.rows.begin + block.top(), block.head,
                                  pipeline_.own_full);
    }
  }

  // Returns the tile after it.
  __device__ int stream_tile(const OwnBlock& block, const Seen& seen, int left) {
    const int next = next_tile(seen, left + Sweep::kTileRows);
    const int stage = cursor_.stage;
    pipeline_.free[stage].await(cursor_.phase ^ 1);
    if (is_leader()) {
      pipeline_.tiles[stage] = {left, next == kNoTile};
      pipeline_.full[stage].arrive_expecting(sizeof(pipeline_.stages[stage]));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        pipeline_.stages[stage][i].start_load(arguments_.streamed[i], block.rows.begin + left, block.head,
                                              pipeline_.full[stage]);
      }
    }
    // Here and after `own_free`: a lane that lagged a whole round would wait for the wrong phase.
    __syncwarp();
    cursor_.advance();
    return next;
  }

  const SweepArguments& arguments_;
  Pipeline<Sweep>& pipeline_;
  Cursor<Sweep::kStages> cursor_;
};

// Bit b tells whether the span has position `left` + b.
__device__ inline unsigned bits_of(TokenSpan span, int left) {
  const auto below = [left](int position) {
    return __funnelshift_lc(~0U, 0, max(position - left, 0));
  };
  return below(span.end) & ~below(span.begin);
}

template <class Sweep>
class Consumer {
 public:
  __device__ Consumer(const SweepArguments& arguments, Pipeline<Sweep>& pipeline, int group)
      : arguments_(arguments), pipeline_(pipeline), group_(group) {}

  __device__ void run() {
    if (group_ == 1) {
      pass_turn();
    }
    for (int phase = 0;; phase ^= 1) {
      pipeline_.own_full.await(phase);
      const OwnBlock block = pipeline_.block;
      if (block.rows.length == 0) {
        break;
      }
      sweep_block(block);
    }
    if (group_ == 0) {
      take_turn();
    }
  }

 private:
  using Seen = decltype(seen_by<Sweep>({}, {}, 0));
  using Scores = TileSums<Sweep::kTileRows>;

  __device__ void take_turn() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + group_), "n"(kGroups * kGroupThreads) : "memory");
  }

  __device__ void pass_turn() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - group_), "n"(kGroups * kGroupThreads) : "memory");
  }

  __device__ static void release(Barrier& barrier) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) {
      barrier.arrive();
    }
  }

  template <class Products>
  __device__ void multiply_in_turn(const Products& products) const {
    take_turn();
    begin_products();
    products();
    end_products();
    pass_turn();
    await_products();
  }

  __device__ StreamedTile await_tile() const {
    pipeline_.full[cursor_.stage].await(cursor_.phase);
    return pipeline_.tiles[cursor_.stage];
  }

  __device__ void gather_and_release(Sweep& sweep, int stage) const {
    sweep.settle_sums();
    multiply_in_turn([&] { sweep.gather(pipeline_.stages[stage]); });
    sweep.settle_sums();
    release(pipeline_.free[stage]);
  }

  __device__ void weigh(Sweep& sweep, const Seen (&seen)[2], const StreamedTile& tile) const {
    sweep.settle_scores();
    if (!Sweep::kOwnsInRegisters && tile.is_last) {
      release(pipeline_.own_free);
    }
    const TokenSpan all{tile.left, tile.left + Sweep::kTileRows};
    if (!__all_sync(~0U, seen[0].spans[0].holds(all) && seen[1].spans[0].holds(all))) {
      hide_unseen(sweep, seen, tile.left);
    }
    sweep.weigh(arguments_.weighting.alpha);
  }

  __device__ static void hide_unseen(Sweep& sweep, const Seen (&seen)[2], int left) {
    unsigned bits[2][Sweep::kTileRows / 32] = {};
#pragma unroll
    for (int word = 0; word < Sweep::kTileRows / 32; ++word) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
#pragma unroll
        for (const TokenSpan& span : seen[half].spans) {
          bits[half][word] |= bits_of(span, left + 32 * word + 2 * (threadIdx.x % 4));
        }
      }
    }
#pragma unroll
    for (int i = 0; i < Scores::kCount; ++i) {
      if ((bits[Scores::half_of(i)][Scores::column_of(i) / 32] >> Scores::column_of(i) % 32 & 1U) == 0) {
        sweep.hide(i);
      }
    }
  }

  __device__ void sweep_block(const OwnBlock& block) {
    Sweep sweep;
    sweep.start(pipeline_.own, group_ * kGroupRows);
    if constexpr (Sweep::kOwnsInRegisters) {
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      release(pipeline_.own_free);
    }
    const int top = block.top() + group_ * kGroupRows;
    const Seen seen[2] = {seen_by<Sweep>(arguments_.weighting.rule, block.rows, top + row_in_group(0)),
                          seen_by<Sweep>(arguments_.weighting.rule, block.rows, top + row_in_group(1))};
    StreamedTile tile = await_tile();
    multiply_in_turn([&] { sweep.score(pipeline_.stages[cursor_.stage]); });
    weigh(sweep, seen, tile);
    while (!tile.is_last) {
      const int weighed = cursor_.stage;
      cursor_.advance();
      if constexpr (Sweep::kOwnsInRegisters) {
        tile = await_tile();
        sweep.settle_sums();
        multiply_in_turn([&] {
          sweep.gather(pipeline_.stages[weighed]);
          sweep.score(pipeline_.stages[cursor_.stage]);
        });
        sweep.settle_sums();
        release(pipeline_.free[weighed]);
      } else {
        gather_and_release(sweep, weighed);
        tile = await_tile();
        multiply_in_turn([&] { sweep.score(pipeline_.stages[cursor_.stage]); });
      }
      weigh(sweep, seen, tile);
    }
    gather_and_release(sweep, cursor_.stage);
    cursor_.advance();
    const auto result = [&](int number) {
      return arguments_.results[number][block.head].slice(block.rows.begin, block.rows.length);
    };
    sweep.store(arguments_.weighting, result, top);
  }

  const SweepArguments& arguments_;
  Pipeline<Sweep>& pipeline_;
  int group_;
  Cursor<Sweep::kStages> cursor_;
};

template <class Sweep>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    sweep_attention(const __grid_constant__ SweepArguments arguments) {
  extern __shared__ __align__(1024) std::byte pipeline_memory[];
  auto& pipeline = *reinterpret_cast<Pipeline<Sweep>*>(pipeline_memory);
  if (threadIdx.x == 0) {
    pipeline.own_full.start(1);
    pipeline.own_free.start(kConsumerWarps);
    for (int stage = 0; stage < Sweep::kStages; ++stage) {
      pipeline.full[stage].start(1);
      pipeline.free[stage].start(kConsumerWarps);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncthreads();
  await_earlier_kernels();
  // Through a shuffle the compiler sees that it is the same in the whole warp.
  const int role = __shfl_sync(~0U, threadIdx.x / kGroupThreads, 0);
  if (role == 0) {
    shrink_registers<24>();
    if (threadIdx.x < 32) {
      Producer<Sweep>(arguments, pipeline).run();
    }
  } else {
    grow_registers<240>();
    Consumer<Sweep>(arguments, pipeline, role - 1).run();
  }
}

}  // namespace shoal::hopper
