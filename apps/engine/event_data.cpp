#include "shoal/engine/event_data.h"

#include "shoal/engine/retrieval_evaluator.h"
#include "shoal/engine/saved_moments.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

class EventBatches final : public TrainingBatches {
 public:
  EventBatches(Context& context, const Job& job, std::shared_ptr<const Dataset> data)
      : job_(job),
        data_(std::move(data)),
        order_(data_->train().size(), job.train.batch_size, job.train.shuffle, job.seed),
        feeder_(context, job.data.schema(), false, job.train.micro_batches),
        probe_feeder_(context, job.data.schema(), false, job.train.micro_batches) {}

  Facts facts() const override {
    const EventLog& events = data_->events();
    Facts facts{fmt::format("{} events of {} users on {} items", events.items.size(), events.users.size(),
                            events.catalogue.size()),
                "events", data_->fingerprint(), SampleOrder::kVersion};
    if (data_->features() != nullptr) {
      facts.sums = sums_of(job_.data.features, data_->features()->statistics());
    }
    return facts;
  }

  const ItemNames& item_names() const override { return data_->events().item_names; }
  BatchCursor& cursor() override { return order_.cursor(); }

  const Batch& next(Index step) override { return feeder_.feed(data_->train(), order_.next_batch(), step); }

  const Batch& probe(Index step) override {
    SampleOrder unshuffled(data_->train().size(), job_.train.batch_size, false, job_.seed);
    return probe_feeder_.feed(data_->train(), unshuffled.next_batch(), step);
  }

 private:
  const Job& job_;
  std::shared_ptr<const Dataset> data_;
  SampleOrder order_;
  BatchFeeder feeder_;
  BatchFeeder probe_feeder_;
};

class EventEvaluator final : public Evaluator {
 public:
  EventEvaluator(Context& context, const Job& job, Model& model, std::shared_ptr<const EventSamples> samples)
      : samples_(std::move(samples)), retrieval_(context, job, model) {}

  Metrics evaluate() override { return retrieval_.evaluate(*samples_); }

 private:
  std::shared_ptr<const EventSamples> samples_;
  RetrievalEvaluator retrieval_;
};

}  // namespace

JobData open_events(Context& context, const Job& job, Model& model, Purpose purpose,
                    const std::optional<RunState>& saved) {
  RowFinisher::MomentsOf saved_moments;
  if (saved) {
    saved_moments = [&](const ColumnSpec& spec) {
      return moments_in(saved->sums, spec);
    };
  }
  const auto dataset = std::make_shared<const Dataset>(job, saved_moments);
  const auto evaluator_of = [&](const EventSamples& samples) {
    // The samples keep their whole dataset alive.
    return std::make_unique<EventEvaluator>(context, job, model,
                                            std::shared_ptr<const EventSamples>(dataset, &samples));
  };
  JobData data;
  data.warnings = dataset->warnings();
  data.test = evaluator_of(dataset->test());
  if (purpose == Purpose::train) {
    require(dataset->train().size() > 0,
            "data.train: no user has a history and a next event left once the last events are held out");
    model.set_catalogue(dataset->events().catalogue);
    data.train = std::make_unique<EventBatches>(context, job, dataset);
    if (dataset->validation()) {
      data.validation = evaluator_of(*dataset->validation());
    }
  }
  return data;
}

}  // namespace shoal
