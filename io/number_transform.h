// What a column of numbers does to a raw value before it is standardised.
#pragma once

#include <span>

#include "shoal/io/row_format.h"

namespace shoal {

// Puts the default in place of each NaN, and applies log1p if the column has it.
void transform_numbers(const ColumnSpec& spec, std::span<float> numbers);

}  // namespace shoal
