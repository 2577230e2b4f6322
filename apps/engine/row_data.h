#pragma once

#include "shoal/engine/job_data.h"

namespace shoal {

// `open_data` for files of one example a row. To evaluate, it reads the test files alone.
JobData open_rows(Context& context, const Job& job, Model& model, Purpose purpose);

}  // namespace shoal
