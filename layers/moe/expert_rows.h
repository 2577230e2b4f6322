#pragma once

#include "shoal/framework/segments.h"

namespace shoal {

// Gives each assignment a place: a row of the matrices that the experts work on. An expert's places are
// consecutive and begin at a multiple of a block, so that no tile of a product has two experts. Only the
// device knows the counts.
class ExpertRows {
 public:
  struct View {
    std::int32_t experts;
    std::int32_t capacity;  // Of places.
    std::int32_t* starts;   // [experts + 1]
    std::int32_t* counts;   // [experts]
    // By place. One that is vacant has kNone, and a weight of 1.
    std::int32_t* assignments;
    std::int32_t* tokens;
    float* weights;

    SHOAL_HOST_DEVICE std::int32_t places() const { return starts[experts]; }
    SHOAL_HOST_DEVICE std::int32_t expert_at(Index place) const { return last_up_to(starts, experts, place); }
  };

  // What the host decides.
  struct Shape {
    Index experts;
    Index assignments;  // At most.
    Index block;

    Index capacity() const { return round_up(assignments + experts * (block - 1), block); }
    Index bytes() const { return (2 * experts + 1 + 3 * capacity()) * size_of(DType::i32); }
  };

  explicit ExpertRows(Device& device) : device_(device), numbers_(device), weights_(device) {}

  // For assignments that are grouped by expert, of which each token has `top_k`.
  void arrange(const Shape& shape, const Segments::View& groups, Index top_k, const float* weights);
  // For one expert that takes the first tokens with a weight of 1; their `count` is on the device.
  void arrange_first(const Shape& shape, const std::int32_t* count);

  const View& view() const { return view_; }

 private:
  void make_room(const Shape& shape);

  Device& device_;
  Array<std::int32_t> numbers_;
  Array<float> weights_;
  View view_{};
};

}  // namespace shoal
