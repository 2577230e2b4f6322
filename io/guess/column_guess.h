// Tells from a sample how one column is best read.
#pragma once

#include "shoal/io/guess/data_sample.h"
#include "shoal/io/row_format.h"

namespace shoal {

struct ColumnGuess {
  // Its type, separators, `missing`, `log1p` and `positive_from`; no name or source.
  ColumnSpec spec;
  // If not empty, why no type can read it, or else why a model is better off without it.
  std::string unreadable;
  std::string left_out;
  std::string remark;  // On a choice that its owner may not expect.

  Index width = 1;  // Of a number that is stored as a list.
  Index missing_rows = 0;
  Index distinct = 0;           // Values, or entries of lists.
  std::vector<double> numbers;  // The distinct values, rising, if all are numbers or truth values.
  bool is_whole_numbers = false;

  bool is_binary() const;
  bool is_feature() const { return unreadable.empty() && left_out.empty(); }
};

// `is_whole`: the sample has all the rows.
ColumnGuess guess_column(const SampledColumn& column, bool is_whole);

}  // namespace shoal
