// The sparse update: an optimizer's step for single rows of a table.
#pragma once

#include "shoal/framework/lanes.h"
#include "shoal/framework/random.h"
#include "shoal/framework/rows.h"
#include "shoal/optim/updater.h"

namespace shoal {

// Weights and optimizer state, each packed, by row number. A state that the rule lacks is null.
struct RowArrays {
  Rows weights;
  float* first = nullptr;
  float* second = nullptr;
  std::int32_t state_width = 0;

  SHOAL_HOST_DEVICE Index state_offset(Index row) const { return row * state_width; }
};

// The random bits that round one row of bf16 in one step. They depend on the id, not on where it lives.
class RowRounding {
 public:
  SHOAL_HOST_DEVICE RowRounding() : key_(0) {}
  SHOAL_HOST_DEVICE RowRounding(RandomKey table, Index step, Id id) : key_(table.with(step).with(id)) {}

  SHOAL_HOST_DEVICE static void store(float value, Index /*column*/, float& element) { element = value; }
  SHOAL_HOST_DEVICE void store(float value, Index column, std::uint16_t& element) const {
    element = to_bf16_at_random(value, key_.bits32(static_cast<std::uint32_t>(column)));
  }

 private:
  RandomKey key_;
};

struct RowUpdate {
  Updater updater;
  const StepCoefficients* coefficients = nullptr;
  RowArrays arrays;
  const Id* ids = nullptr;  // Of the gradients.
  RandomKey rounding;

  SHOAL_HOST_DEVICE bool present() const { return coefficients != nullptr; }

  SHOAL_HOST_DEVICE RowRounding rounding_of(Index number) const {
    return arrays.weights.bf16 ? RowRounding(rounding, coefficients->step, ids[number]) : RowRounding();
  }

  // Updates `row` with `factor` times gradient number `number`, which is given.
  SHOAL_HOST_DEVICE void operator()(Index number, Index row, const float* gradient, float factor,
                                    Lanes lanes) const {
    const StepCoefficients step = *coefficients;
    const RowRounding round = rounding_of(number);
    const Index width = arrays.weights.width;
    const Index offset = arrays.state_offset(row);
    arrays.weights.with_elements(arrays.weights.at(row), [&](auto* weights) {
      float row_sum = 0;
      if (updater.method() == Updater::Method::rowwise_adagrad) {
        const float squares = lanes.sum(width, [&](Index c) {
          const float direction = updater.decayed(factor * gradient[c], widen(weights[c]));
          return direction * direction;
        });
        row_sum = arrays.first[offset] + squares / static_cast<float>(width);
        lanes.meet();
        if (lanes.leader()) {
          arrays.first[offset] = row_sum;
        }
      }
      updater.with_method([&](auto method) {
        lanes.each(width, [&](Index c) {
          const float updated =
              updater.apply_at<decltype(method)::value>(step, factor * gradient[c], widen(weights[c]),
                                                        row_sum, arrays.first, arrays.second, offset + c);
          round.store(updated, c, weights[c]);
        });
      });
    });
  }
};

}  // namespace shoal
