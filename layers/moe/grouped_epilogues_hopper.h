// What becomes of the tiles of products by place. Include from *_hopper.cu files only.
#pragma once

#include "shoal/layers/moe/grouped_pipeline_hopper.h"
#include "shoal/layers/moe/grouped_products.h"

namespace shoal::hopper::grouped {

struct PlacesTile {
  int top, left, steps;
};

// A warp's rows of a tile. Each lane knows of one, and tells the others.
struct WarpRows {
  int top, left;
  int assignment;
  float weight;

  __device__ int assignment_of(int r) const { return __shfl_sync(~0U, assignment, r); }
  __device__ float weight_of(int r) const { return __shfl_sync(~0U, weight, r); }
};

constexpr int kRowsAStep = 2;

// Finishes a tile two rows at a time while the next one is multiplied. Done at once, its stores would stall
// the tensor cores for half as long as a product of depth 512 takes.
template <class Epilogue>
class Deferred {
 public:
  template <class Job>
  __device__ Deferred(const Job& job, StagedRows& staged)
      : places_(job.product.rows), staged_(staged), epilogue_(job) {}

  __device__ void expect(const PlacesTile& tile) {
    const int top = tile.top + own_warp() * kWarpRows;
    coming_ = {top, tile.left, places_.assignments[top + lane() % kWarpRows],
               places_.weights[top + lane() % kWarpRows]};
    epilogue_.expect(coming_);
  }

  __device__ void some() {
    if (next_row_ == StagedRows::kCount) {
      staged_.take(waiting_);
    }
    if (next_row_ < kWarpRows) {
      epilogue_.finish(rows_, next_row_, staged_);
      next_row_ += kRowsAStep;
    }
  }

  __device__ void rest() {
    while (next_row_ < kWarpRows) {
      some();
    }
  }

  __device__ void take(const GroupSums& sums, const PlacesTile& /*tile*/) {
    rest();
    rows_ = coming_;
    epilogue_.begin(rows_);
    waiting_.take(sums, 0);
    staged_.take(waiting_);
    waiting_.take(sums, 1);
    next_row_ = 0;
  }

 private:
  const ExpertRows::View& places_;
  StagedRows& staged_;
  Epilogue epilogue_;
  WarpRows rows_{}, coming_{};
  RoundedRows waiting_{};
  int next_row_ = kWarpRows;
};

// What is read or written once should not push the tokens and the weights out of the cache.
__device__ inline void store_once(const Bf16x8& packet, std::uint16_t* to) {
  __stcs(reinterpret_cast<uint4*>(to),
         make_uint4(packet.pairs[0], packet.pairs[1], packet.pairs[2], packet.pairs[3]));
}

__device__ inline Bf16x8 load_once(const std::uint16_t* from) {
  const uint4 words = __ldcs(reinterpret_cast<const uint4*>(from));
  return {{words.x, words.y, words.z, words.w}};
}

// So that the compiler drops the other kinds.
template <bool kGated>
__device__ Pack opening_of(const ExpertActivation& activation, const Pack& first) {
  const auto quick_sigmoid = [](const Pack& x) {
    return Pack::of([](float value) { return fast_sigmoid(value); }, x);
  };
  return kGated ? quick_sigmoid(first) : activation.opening(first, quick_sigmoid);
}

struct ReadsNothing {
  __device__ void expect(const WarpRows& /*rows*/) const {}
  __device__ void begin(const WarpRows& /*rows*/) const {}
};

class Scatter : public ReadsNothing {
 public:
  template <class Job>
  __device__ explicit Scatter(const Job& job) : out_(job.product.out) {}

  __device__ void finish(const WarpRows& rows, int first_row, const StagedRows& staged) const {
    const int column = rows.left + 8 * lane();
#pragma unroll
    for (int r = first_row; r < first_row + kRowsAStep; ++r) {
      const int assignment = rows.assignment_of(r);
      const Bf16x8 packet = staged.read(r, 8 * lane());
      if (assignment != kNone && column < static_cast<int>(out_.cols)) {
        packet.store(out_.row<std::uint16_t>(assignment) + column);
      }
    }
  }

 private:
  const Tensor& out_;
};

template <bool kGated>
class Activate : public ReadsNothing {
 public:
  template <class Job>
  __device__ explicit Activate(const Job& job) : activation_(job.activation) {}

  __device__ void finish(const WarpRows& rows, int first_row, const StagedRows& staged) const {
    constexpr int kRowLanes = kGated ? 16 : 32;
    const auto cols = static_cast<int>(activation_.hidden.cols);
    const int within = 8 * (lane() % kRowLanes);
    const int column = rows.left + within;
#pragma unroll
    for (int step = 0; step < kRowsAStep; step += 32 / kRowLanes) {
      const int r = first_row + step + lane() / kRowLanes;
      const Bf16x8 first = staged.read(r, within);
      const Bf16x8 second = kGated ? staged.read(r, kTileCols / 2 + within) : Bf16x8{};
      const Pack hidden =
          ExpertActivation::forward(widen(first), opening_of<kGated>(activation_, widen(first)),
                                    kGated ? widen(second) : Pack(1), rows.weight_of(r));
      if (column < cols && activation_.before.present()) {
        std::uint16_t* kept = activation_.before.row<std::uint16_t>(rows.top + r) + column;
        store_once(first, kept);
        if constexpr (kGated) {
          store_once(second, kept + cols);
        }
      }
      if (column < cols) {
        store_once(narrow(hidden), activation_.hidden.row<std::uint16_t>(rows.top + r) + column);
      }
    }
  }

 private:
  const ExpertActivation& activation_;
};

// What forward kept travels to the cache three steps ahead, and to the registers one.
template <bool kGated>
class ActivateBackward {
 public:
  template <class Job>
  __device__ explicit ActivateBackward(const Job& job) : activation_(job.activation) {}

  __device__ void expect(const WarpRows& rows) const {
    prefetch(rows, 0);
    prefetch(rows, kRowsAStep);
  }

  __device__ void begin(const WarpRows& rows) {
    prefetch(rows, 2 * kRowsAStep);
#pragma unroll
    for (int i = 0; i < kRowsAStep; ++i) {
      fetch(rows, i, fetched_[i]);
    }
  }

  __device__ void finish(const WarpRows& rows, int first_row, const StagedRows& staged) {
    prefetch(rows, first_row + 3 * kRowsAStep);
    const float upper = finish_row(rows, first_row, staged, fetched_[0]);
    const float lower = finish_row(rows, first_row + 1, staged, fetched_[1]);
    // Each half of the warp sums one row.
    const bool is_lower = lane() >= 16;
    const float slope =
        sum_lanes((is_lower ? lower : upper) + __shfl_xor_sync(~0U, is_lower ? upper : lower, 16), 1, 16);
    const int assignment = rows.assignment_of(first_row + lane() / 16);
    if (lane() % 16 == 0 && assignment != kNone && activation_.d_weights.present()) {
      activation_.d_weights.row<float>(assignment)[rows.left / kTileCols] = slope;
    }
  }

 private:
  static constexpr int kSections = kGated ? 2 : 1;
  using Fetched = Bf16x8[kSections];

  __device__ int cols() const { return static_cast<int>(activation_.hidden.cols); }

  // Past the last column it gives the first, whose product with sums of zero does no harm.
  __device__ std::uint16_t* kept_at(const WarpRows& rows, int r, int section, int within) const {
    const int column = rows.left + within < cols() ? rows.left + within : 0;
    return activation_.before.row<std::uint16_t>(rows.top + r) + (section * cols() + column);
  }

  // A lane takes a line of the cache.
  __device__ void prefetch(const WarpRows& rows, int first_row) const {
    if (first_row < kWarpRows && lane() < 8 * kSections) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(
          kept_at(rows, first_row + lane() / 4 % 2, lane() / 8, lane() % 4 * kBoxCols)));
    }
  }

  __device__ void fetch(const WarpRows& rows, int r, Fetched& fetched) const {
#pragma unroll
    for (int section = 0; section < kSections; ++section) {
      fetched[section] = load_once(kept_at(rows, r, section, 8 * lane()));
    }
  }

  // Returns this lane's term of the weight's slope.
  __device__ float finish_row(const WarpRows& rows, int r, const StagedRows& staged, Fetched& fetched) const {
    const Pack first = widen(fetched[0]);
    const ExpertActivation::Slopes slopes = ExpertActivation::backward(
        first, opening_of<kGated>(activation_, first), kGated ? widen(fetched[kSections - 1]) : Pack(1),
        rows.weight_of(r), widen(staged.read(r, 8 * lane())));
    if (rows.left + 8 * lane() < cols()) {
      store_once(narrow(slopes.of_first), kept_at(rows, r, 0, 8 * lane()));
      if constexpr (kGated) {
        store_once(narrow(slopes.of_second), kept_at(rows, r, 1, 8 * lane()));
      }
    }
    if (r + kRowsAStep < kWarpRows) {
      fetch(rows, r + kRowsAStep, fetched);
    }
    return slopes.of_weight.total();
  }

  const ExpertActivation& activation_;
  Fetched fetched_[kRowsAStep] = {};
};

}  // namespace shoal::hopper::grouped
