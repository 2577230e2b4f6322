#include "shoal/layers/moe/grouped_epilogues_hopper.h"
#include "shoal/layers/moe/grouped_products.h"

namespace shoal {
namespace hopper::grouped {
namespace {

static_assert(kTileCols == kHopperTileCols);

constexpr int kPacketsAThread = kTileRows * kBoxCols / 8 / kGroupThreads;

// With `kPairs`, a tile has some columns of the matrix's left half, and beside them the same of its right
// half.
template <class Finish, bool kInward, bool kTransposed, bool kPairs = false>
struct PlacesJob {
  static constexpr bool kGathers = kInward;
  static constexpr bool kADown = false;
  static constexpr bool kBAcross = !kTransposed;
  static constexpr int kCols = kPairs ? kTileCols / 2 : kTileCols;
  using Tile = PlacesTile;
  using Finisher = Deferred<Finish>;

  CUtensorMap a, b;
  GroupedProduct product;
  ExpertActivation activation;
  int cols, across, steps;

  template <class Visit>
  __device__ void each_tile(const Visit& visit) const {
    const int pairs = product.rows.places() / (2 * kTileRows) * across;
    for (int pair = first_turn(); pair < pairs; pair = next_turn(pair)) {
      visit(Tile{(pair / across * 2 + own_block()) * kTileRows, pair % across * kCols, steps});
    }
  }

  __device__ void copy(const Tile& tile, Ring<kGathers>& ring) const {
    constexpr int kRowsAtOnce = kTileRows / kPacketsAThread;
    const int expert = product.rows.expert_at(tile.top);
    const int first_row = threadIdx.x / 8;
    const int packet = threadIdx.x % 8;
    int tokens[kPacketsAThread];
#pragma unroll
    for (int i = 0; kGathers && i < kPacketsAThread; ++i) {
      tokens[i] = product.rows.tokens[tile.top + first_row + i * kRowsAtOnce];
    }
    const int my_left = tile.left + own_block() * (kPairs ? cols : kTileCols / 2);
    for (int k = 0; k < steps * kBoxCols; k += kBoxCols) {
      const auto boxes = [&](Stage& stage, Barrier& full) {
        if constexpr (!kGathers) {
          copy_box(stage.a, a, tile.top, k, full);
        }
        for (int c = 0; c < kTileCols / 2; c += kBoxCols) {
          copy_box_to_pair(stage.b[own_block() * kTileCols / 2 + c], b, expert, kTransposed ? my_left + c : k,
                           kTransposed ? k : my_left + c, full);
        }
      };
      ring.fill(boxes, [&](Stage& stage) {
        const Tensor columns = product.a.columns(k + 8 * packet, 8);
        const bool is_inside = k + 8 * packet < static_cast<int>(product.a.cols);
#pragma unroll
        for (int i = 0; i < kPacketsAThread; ++i) {
          copy_or_clear(swizzled(stage.a, first_row, packet) + i * kRowsAtOnce * kBoxCols,
                        columns.row<std::uint16_t>(max(tokens[i], 0)), is_inside && tokens[i] != kNone);
        }
      });
    }
  }
};

template <class Job>
void launch_on_places(Device& device, const GroupedProduct& product, Index cols,
                      const ExpertActivation& activation = {}) {
  const Tensor matrix = product.matrix(0);
  const Job job{Job::kGathers ? CUtensorMap{} : map_of(product.a, kTileRows),
                map_of(matrix, kBoxCols, product.rows.experts, matrix.rows * matrix.stride),
                product,
                activation,
                static_cast<int>(cols),
                static_cast<int>(ceil_div(cols, Job::kCols)),
                static_cast<int>(ceil_div(product.a.cols, kBoxCols))};
  launch(device, job, Index{product.rows.capacity} / (2 * kTileRows) * job.across);
}

// The rows of a tile are columns of the matrix by token, and its depth is a run of places.
template <bool kTransposed>
struct RunsJob {
  static constexpr bool kGathers = true;
  static constexpr bool kADown = true;
  static constexpr bool kBAcross = true;

  struct Tile {
    GroupedGradient::Run run;
    int top, left, steps;
  };

  class Finisher {
   public:
    __device__ Finisher(const RunsJob& job, StagedRows& /*staged*/) : job_(job) {}

    // A tile is too long for its end to matter.
    __device__ void expect(const Tile& /*tile*/) const {}
    __device__ void some() const {}
    __device__ void rest() const {}

    __device__ void take(const GroupSums& sums, const Tile& tile) const {
      const GradTensor target = job_.gradient.target_of(tile.run);
      const auto rows = static_cast<int>(job_.gradient.by_token.cols);
      const auto cols = static_cast<int>(job_.gradient.by_place.cols);
#pragma unroll
      for (int i = 0; i < 128; i += 2) {
        const int r = tile.top + own_warp() * kWarpRows + lane() / 4 + i / 2 % 2 * 8;
        const int c = tile.left + i / 4 * 8 + lane() % 4 * 2;
        if (r < rows && c < cols) {
          put(target, r, c, {sums.values[i], sums.values[i + 1]});
        }
      }
    }

   private:
    __device__ static void put(const GradTensor& target, int r, int c, float2 pair) {
      if constexpr (kTransposed) {
        float& first = target.tensor.row<float>(c)[r];
        float& second = target.tensor.row<float>(c + 1)[r];
        first = pair.x + (target.accumulate ? first : 0);
        second = pair.y + (target.accumulate ? second : 0);
      } else {
        float2& both = *reinterpret_cast<float2*>(target.tensor.row<float>(r) + c);
        const float2 before = target.accumulate ? both : float2{};
        both = {before.x + pair.x, before.y + pair.y};
      }
    }

    const RunsJob& job_;
  };

  CUtensorMap by_place;
  GroupedGradient gradient;
  int down, across;  // Pairs of tiles.

  template <class Visit>
  __device__ void each_tile(const Visit& visit) const {
    for (int pair = first_turn(); pair < gradient.stretches * down * across; pair = next_turn(pair)) {
      const int top = (pair / across % down * 2 + own_block()) * kTileRows;
      const int left = pair % across * kTileCols;
      gradient.each_run(pair / (down * across), [&](const GroupedGradient::Run& run) {
        visit(Tile{run, top, left, (run.end - run.begin + kBoxCols - 1) / kBoxCols});
      });
    }
  }

  // A run ends on a step, or in vacant places.
  __device__ void copy(const Tile& tile, Ring<kGathers>& ring) const {
    static_assert(GroupedGradient::kGrain == kBoxCols);
    const int first_row = threadIdx.x / 16 * kPacketsAThread;
    const int packet = threadIdx.x % 16;
    const Tensor columns = gradient.by_token.columns(tile.top + 8 * packet, 8);
    const bool is_inside = tile.top + 8 * packet < static_cast<int>(gradient.by_token.cols);
    // Each lane asks for the token of one of its warp's rows, some steps ahead.
    const auto token_at = [&](int place) {
      return place < tile.run.end
                 ? gradient.rows.tokens[place + threadIdx.x / 32 * kWarpRows + lane() % kWarpRows]
                 : kNone;
    };
    int current = token_at(tile.run.begin);
    int next = token_at(tile.run.begin + kBoxCols);
    for (int place = tile.run.begin; place < tile.run.end; place += kBoxCols) {
      const int later = token_at(place + 2 * kBoxCols);
      const auto boxes = [&](Stage& stage, Barrier& full) {
        for (int c = own_block() * kTileCols / 2; c < (own_block() + 1) * kTileCols / 2; c += kBoxCols) {
          copy_box_to_pair(stage.b[c], by_place, place, tile.left + c, full);
        }
      };
      int tokens[kPacketsAThread];
#pragma unroll
      for (int i = 0; i < kPacketsAThread; ++i) {
        tokens[i] = __shfl_sync(~0U, current, first_row % kWarpRows + i);
      }
      ring.fill(boxes, [&](Stage& stage) {
#pragma unroll
        for (int i = 0; i < kPacketsAThread; ++i) {
          copy_or_clear(swizzled(stage.a + packet / 8 * kBoxCols + first_row, i, packet % 8),
                        columns.row<std::uint16_t>(max(tokens[i], 0)), is_inside && tokens[i] != kNone);
        }
      });
      current = next;
      next = later;
    }
  }
};

template <class Job>
void launch_on_runs(Device& device, const GroupedGradient& gradient) {
  const Job job{map_of(gradient.by_place, kBoxCols), gradient,
                static_cast<int>(ceil_div(gradient.by_token.cols, 2 * kTileRows)),
                static_cast<int>(ceil_div(gradient.by_place.cols, kTileCols))};
  launch(device, job, Index{gradient.stretches} * job.down * job.across);
}

}  // namespace
}  // namespace hopper::grouped

using namespace hopper::grouped;

void detail::outward_product_hopper(Device& device, const GroupedProduct& product) {
  if (product.stack.transposed) {
    launch_on_places<PlacesJob<Scatter, false, true>>(device, product, product.out.cols);
  } else {
    launch_on_places<PlacesJob<Scatter, false, false>>(device, product, product.out.cols);
  }
}

void detail::grouped_gradient_hopper(Device& device, const GroupedGradient& gradient) {
  gradient.is_transposed ? launch_on_runs<RunsJob<true>>(device, gradient)
                         : launch_on_runs<RunsJob<false>>(device, gradient);
}

void activate_on_hopper(Device& device, const GroupedProduct& product, const ExpertActivation& activation) {
  const Index cols = activation.hidden.cols;
  if (activation.is_gated()) {
    launch_on_places<PlacesJob<Activate<true>, true, false, true>>(device, product, cols, activation);
  } else {
    launch_on_places<PlacesJob<Activate<false>, true, false>>(device, product, cols, activation);
  }
}

void activate_backward_on_hopper(Device& device, const GroupedProduct& product,
                                 const ExpertActivation& activation) {
  const Index cols = activation.hidden.cols;
  if (activation.is_gated()) {
    launch_on_places<PlacesJob<ActivateBackward<true>, true, true>>(device, product, cols, activation);
  } else {
    launch_on_places<PlacesJob<ActivateBackward<false>, true, true>>(device, product, cols, activation);
  }
}

}  // namespace shoal
