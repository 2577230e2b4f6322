#pragma once

#include "shoal/engine/job_data.h"

namespace shoal {

// Collective. Hands this rank's share of each batch of a split to `visit`, the same on every call.
using RowPass = std::function<void(const std::function<void(const Batch&)>& visit)>;

// Scores every head of a model on rows or on candidates. Refuses keys of `[eval]` that no head has a use for.
// Does not communicate.
std::unique_ptr<Evaluator> make_row_evaluator(Context& context, const Job& job, Scorer& model, RowPass pass);

// The names of the metrics that it gives.
std::vector<std::string> row_metric_names(const Job& job, const Scorer& model);

}  // namespace shoal
