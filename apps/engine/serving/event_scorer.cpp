#include "shoal/engine/serving/event_scorer.h"

#include <bit>

#include "shoal/engine/saved_moments.h"

namespace shoal {

EventScorer::EventScorer(Context& context, const Program& program, const ServedModel& model,
                         const EventFeatures* features)
    : program_(program),
      model_(model),
      features_(features),
      graph_(context, program, model),
      top_(context.device()) {}

void EventScorer::add(Id user, const Events& events, Index candidates, std::int64_t time) {
  require(candidates <= kMostCandidates, "a user has {} candidates, and the limit is {}", candidates,
          kMostCandidates);
  const Index count = std::min(events.count, program_.job.data.samples.max_history + candidates);
  const std::span<const std::int64_t> window = events.slice(events.count - count, count).all_words();
  words_.insert(words_.end(), window.begin(), window.end());
  // Retrieval is asked about a further event, of which only the time is known.
  const Index added = candidates > 0 ? 0 : 1;
  words_.resize(words_.size() + added * events.width);
  for (Index event = 1; event <= candidates + added; ++event) {
    words_[words_.size() - event * events.width + 1] = time;
  }
  if (program_.retrieves() && program_.job.eval.exclude_seen) {
    for (Index event = 0; event < events.count; ++event) {
      seen_.ids.push_back(events.item(event));
    }
    seen_.queries.resize(seen_.ids.size(), static_cast<std::int32_t>(samples_.size()));
  }
  samples_.push_back({user, {nullptr, count + added, events.width}, candidates});
}

Tensor EventScorer::run() {
  const std::vector<std::int64_t> words = std::exchange(words_, {});
  std::vector<TokenRun> samples = std::exchange(samples_, {});
  const std::int64_t* next = words.data();
  Index spare = 0;
  for (TokenRun& sample : samples) {
    sample.events.words = next;
    next += sample.events.count * sample.events.width;
    spare = std::max(spare, sample.candidates - program_.job.data.samples.candidates);
  }
  Device& device = graph_.graph().device();
  if (!packer_ || spare > spare_candidates_) {
    spare_candidates_ = spare > 0 ? static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(spare))) : 0;
    packer_.emplace(graph_.graph(), features_, device.is_cuda(), spare_candidates_);
  }
  const Batch& batch = packer_->pack(samples, BatchShare(count_of(samples)), {});
  if (!warnings_) {
    warnings_ = graph_.warn_of_unknown_ids(batch);
  }
  return graph_.score(batch);
}

std::vector<float> EventScorer::score() {
  return read_tensor(graph_.graph().device(), run());
}

TopItems::Lists EventScorer::retrieve(Index count) {
  const TopItems::Exclusions seen = std::exchange(seen_, {});
  return top_.among_unit_rows(model_.table(program_.outputs.front().items), run(), count, seen);
}

std::unique_ptr<EventFeatures> features_of(const Program& program, const Description& description) {
  if (program.format().columns.empty()) {
    return nullptr;
  }
  return std::make_unique<EventFeatures>(
      program.format(), [&](const ColumnSpec& spec) { return moments_in(description.state().sums, spec); });
}

}  // namespace shoal
