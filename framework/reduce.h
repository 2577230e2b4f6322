// Sums in a fixed order, so that they repeat bit for bit.
#pragma once

#include "shoal/framework/tensor.h"

namespace shoal {

// totals[c] += the sum of column c.
void add_column_sums(Device& device, const Tensor& x, float* totals);
// The same for the few rows that `sum_runs` leaves. `totals` is a row or a column.
void add_runs(Device& device, const Tensor& runs, const Tensor& totals);

// *total += the sum of all elements, or of their squares. If `live_rows` is given, it is a count on the
// device, and later rows are left out.
void add_sum(Device& device, const Tensor& x, double* total);
void add_sum_of_squares(Device& device, const Tensor& x, const std::int32_t* live_rows, double* total);

// to = from, or to += from; the types may differ.
void copy_tensor(Device& device, const Tensor& from, const GradTensor& to);
// Only its own columns.
void zero_tensor(Device& device, const Tensor& x);

}  // namespace shoal
