// Random tables and their readers.
#pragma once

#include "layers/table_stream.h"

namespace shoal::testing {

class Dice {
 public:
  explicit Dice(RandomKey key) : key_(key) {}

  Index below(Index bound) { return key_.below(throws_++, bound); }
  bool one_in(Index count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<Index>(choices.size()))];
  }

 private:
  RandomKey key_;
  Index throws_ = 0;
};

TableSetup draw_setup(Dice& dice, const StreamShape& shape);

}  // namespace shoal::testing
