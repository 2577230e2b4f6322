// The [data.columns] of the job that `shoal init` prints.
#pragma once

#include "shoal/io/guess/data_guess.h"

namespace shoal {

// The target is the column `label`, and a weight is `weight`.
struct FirstColumns {
  std::string toml;
  bool is_regression = false;
  bool has_weight = false;
  // Names in the job.
  std::vector<std::string> numbers;
  std::vector<std::string> ids;
  std::vector<std::string> lists;
};

// The guess has a target. Refuses data with nothing to predict it from.
FirstColumns first_columns(const DataSample& sample, const DataGuess& guess);

}  // namespace shoal
