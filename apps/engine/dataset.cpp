#include "shoal/engine/dataset.h"

namespace shoal {
namespace {

std::optional<EventLog> read_test_events(const Job& job) {
  if (job.data.test.empty()) {
    return {};
  }
  return read_event_log(job.data.test, job.data.format);
}

std::optional<EventLog> with_history(std::optional<EventLog> test_events, const EventLog& events) {
  if (test_events) {
    const Index leaked = count_last_events_in(*test_events, events);
    require(leaked == 0,
            "data.test: the last event of {} of its {} users is also in data.train, so it would be trained "
            "on; remove those from data.train, or leave data.test out to hold out each user's last event",
            leaked, test_events->users.size());
    test_events = with_earlier_events(*test_events, events);
  }
  return test_events;
}

}  // namespace

Dataset::Dataset(const Job& job, const RowFinisher::MomentsOf& saved)
    : Dataset{job.data, read_event_log(job.data.train, job.data.format), read_test_events(job), saved} {}

Dataset::Dataset(const Job::Data& settings, EventLog events, std::optional<EventLog> test_events,
                 const RowFinisher::MomentsOf& saved)
    : events_(std::move(events)),
      test_events_(with_history(std::move(test_events), events_)),
      features_(settings.features.sides.empty() ? nullptr
                                                : std::make_unique<EventFeatures>(settings.features, saved)),
      train_(events_, (test_events_ ? 0 : 1) + (settings.validation ? 1 : 0), settings.max_history,
             features()),
      test_(test_events_ ? *test_events_ : events_, 0, settings.max_history, features()) {
  if (settings.validation) {
    validation_.emplace(events_, test_events_ ? 0 : 1, settings.max_history, features());
  }
  require(test_.size() > 0, "{}: no user has two events, so there is nothing to predict",
          test_events_ ? "data.test" : "data.train");
}

std::vector<std::string> Dataset::warnings() const {
  std::vector<std::string> all = events_.warnings;
  if (test_events_) {
    all.insert(all.end(), test_events_->warnings.begin(), test_events_->warnings.end());
  }
  if (features_) {
    const std::array logs{&events_, test_events_ ? &*test_events_ : &events_};
    std::ranges::move(features_->warnings(logs), std::back_inserter(all));
  }
  return all;
}

std::uint64_t Dataset::fingerprint() const {
  // A test file frees each user's last event for training.
  const std::uint64_t of_events = events_.fingerprint + (test_events_ ? 1 : 0);
  return features_ ? fingerprint_with(of_events, features_->sides()) : of_events;
}

BatchFeeder::BatchFeeder(Context& context, const BatchSchema& schema, bool always_pad, Index micro_batches)
    : group_(&context.data_group()),
      micro_batches_(micro_batches),
      builder_(context.device(), schema, always_pad || context.device().is_cuda()) {}

const Batch& BatchFeeder::feed(const EventSamples& samples, std::span<const Index> global_batch, Index step) {
  Index tokens = 0;
  for (const Index sample : global_batch) {
    tokens += samples.length(sample);
  }
  const BatchShare mine(count_of(global_batch), group_->size(), group_->rank(), micro_batches_);
  views_.clear();
  token_ids_.clear();
  for (const BatchShare::Part& part : mine.parts()) {
    for (const Index sample : global_batch.subspan(part.mine.begin, part.mine.size())) {
      views_.push_back(samples.view(sample));
      if (samples.features() != nullptr) {
        token_ids_.append(samples.user(sample), samples.items(sample));
      }
    }
  }
  if (samples.features() != nullptr) {
    samples.features()->describe(token_ids_, features_);
  }
  return builder_.build(views_, mine, {step, 1.0F / static_cast<float>(tokens)}, features_);
}

}  // namespace shoal
