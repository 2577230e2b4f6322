#include "shoal/engine/job_data.h"

#include "shoal/engine/event_data.h"
#include "shoal/engine/row_data.h"

namespace shoal {

JobData open_data(Context& context, const Job& job, Scorer& model, Purpose purpose,
                  const std::optional<RunState>& saved) {
  require(purpose == Purpose::evaluate || !job.data.train.empty(),
          "no data to train on: name a file with --set data.train=FILE, or in [data]");
  return job.data.rows ? open_rows(context, job, model, purpose, saved)
                       : open_events(context, job, model, purpose, saved);
}

}  // namespace shoal
