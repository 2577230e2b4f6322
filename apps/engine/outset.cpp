#include "shoal/engine/outset.h"

#include <algorithm>

#include "shoal/engine/data_course.h"
#include "shoal/engine/warm_start.h"

namespace shoal {

Outset::Outset(Context& context, Job& job, const std::filesystem::path& start, bool continues) {
  collectively(context.ranks(), [&] {
    model = std::make_unique<Model>(context, job);
    if (job.early_stopping) {
      stopping.emplace(job, *model);
    }
    // Given vectors come before the catalogue, which fills in the rows that they lack.
    if (start.empty()) {
      std::ranges::for_each(model->embeddings().all(), start_table);
    }
  });
  if (start.empty()) {
    if (job.warm_start) {
      notes.push_back(start_warm(context, *job.warm_start, *model, spellings));
    }
    return;
  }
  checkpoint = std::make_unique<CheckpointLoader>(context.ranks(), start);
  collectively(context.ranks(), [&] {
    changes = compare_jobs(job.options, Options::from_text(checkpoint->state().job, start.string()),
                           continues ? Reuse::carry_on : Reuse::resume);
  });
  if (continues) {
    job.data.follow(precedents_in(checkpoint->state()));
  }
}

}  // namespace shoal
