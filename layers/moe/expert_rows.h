#pragma once

#include "shoal/framework/segments.h"

namespace shoal {

// Gives each assignment a place: a row of the matrices that the experts work on. An expert's places are
// consecutive and begin at a multiple of a block, so that no tile of a product has two experts. Only the device
// knows the counts.
class ExpertRows {
 public:
  // A weight's gradient is summed over runs of places, so that a busy expert keeps many processors busy.
  struct Run {
    std::int32_t expert;
    std::int32_t begin, end;
    std::int32_t spare;  // kNone for an expert's first run. The others are counted from 0.
  };

  struct View {
    std::int32_t experts;
    std::int32_t capacity;  // Of places.
    std::int32_t block;
    std::int32_t most_spares;
    std::int32_t* starts;      // [experts + 1]
    std::int32_t* counts;      // [experts]
    std::int32_t* first_runs;  // [experts + 1]; every expert has a run.
    // By place, and kNone for one that is vacant.
    std::int32_t* assignments;
    std::int32_t* tokens;

    SHOAL_HOST_DEVICE std::int32_t places() const { return starts[experts]; }
    SHOAL_HOST_DEVICE std::int32_t runs() const { return first_runs[experts]; }
    SHOAL_HOST_DEVICE std::int32_t expert_at(Index place) const { return last_up_to(starts, experts, place); }

    SHOAL_HOST_DEVICE Run run(std::int32_t number) const {
      const std::int32_t expert = last_up_to(first_runs, experts, number);
      const std::int32_t within = number - first_runs[expert];
      const std::int32_t siblings = first_runs[expert + 1] - first_runs[expert];
      const std::int32_t length = (counts[expert] + siblings * kRunGrain - 1) / (siblings * kRunGrain) * kRunGrain;
      return {expert, starts[expert] + smaller(within * length, counts[expert]),
              starts[expert] + smaller((within + 1) * length, counts[expert]), within == 0 ? kNone : number - expert - 1};
    }
  };

  static constexpr std::int32_t kRunGrain = 64;

  // Of a rising list that begins at 0.
  SHOAL_HOST_DEVICE static std::int32_t last_up_to(const std::int32_t* list, std::int32_t count, Index value) {
    std::int32_t low = 0;
    for (std::int32_t high = count; high - low > 1;) {
      const std::int32_t middle = (low + high) / 2;
      (list[middle] <= value ? low : high) = middle;
    }
    return low;
  }

  // What the host decides.
  struct Shape {
    Index experts;
    Index assignments;  // At most.
    Index block;
    Index weights;  // Of one expert's smaller matrix.

    Index capacity() const { return round_up(assignments + experts * (block - 1), block); }
    Index longest_run() const;
    Index most_spares() const { return assignments / longest_run(); }
    Index bytes() const { return (3 * experts + 2 + 2 * capacity()) * size_of(DType::i32); }
  };

  explicit ExpertRows(Device& device) : device_(device), numbers_(device) {}

  // For assignments that are grouped by expert, of which each token has `top_k`.
  void arrange(const Shape& shape, const Segments::View& groups, Index top_k);
  // For one expert that takes the first tokens; their `count` is on the device.
  void arrange_first(const Shape& shape, const std::int32_t* count);

  const View& view() const { return view_; }

 private:
  void make_room(const Shape& shape);

  Device& device_;
  Array<std::int32_t> numbers_;
  View view_{};
};

}  // namespace shoal
