#pragma once

#include "shoal/engine/job_data.h"

namespace shoal {

// `open_data` for an event log. To train for retrieval, it also gives the model its catalogue.
JobData open_events(Context& context, const Job& job, Scorer& model, Purpose purpose,
                    const std::optional<RunState>& saved);

}  // namespace shoal
