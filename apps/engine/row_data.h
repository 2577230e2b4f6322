#pragma once

#include "shoal/engine/job_data.h"

namespace shoal {

// `open_data` for files of one example a row. To evaluate, it reads the test files alone.
JobData open_rows(Context& context, const Job& job, Scorer& model, Purpose purpose,
                  const std::optional<RunState>& saved);

// How many threads a rank reads with, unless the job says.
int usual_read_threads(const Device& device);

}  // namespace shoal
