#pragma once

#include <functional>
#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// Where columns go by number: the labels and weights that training read, and that files to be scored may
// lack.
struct SpareColumns {
  std::vector<Index> numbers;  // Rising. Empty if their absence would move no column that is read.
  Index whole_width = 0;       // Of the training files.

  bool are_cut_from(std::size_t width) const {
    return !numbers.empty() && static_cast<Index>(width) == whole_width - count_of(numbers);
  }

  // From 0, in a file with so many columns.
  std::size_t place_of(Index number, std::size_t width) const;

  // Refuses a file that is narrower in another way, or may be. Returns a warning, or nothing. `first_cells`
  // gives some of those at a place.
  std::string check(const std::string& file, std::size_t width,
                    const std::function<std::vector<std::string>(std::size_t place)>& first_cells) const;
};

}  // namespace shoal
