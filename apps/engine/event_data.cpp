#include "shoal/engine/event_data.h"

#include <chrono>

#include "shoal/engine/dataset.h"
#include "shoal/engine/retrieval_evaluator.h"
#include "shoal/engine/row_evaluator.h"
#include "shoal/engine/saved_moments.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

// Among a run's counters. Runs without it have version 1.
constexpr const char* kFingerprintVersion = "fingerprint_version";

using Seconds = std::chrono::duration<double>;

std::string summary_of(const Dataset& data, Seconds taken) {
  std::string text = fmt::format("{} events of {} users on {} items", data.events().events(),
                                 data.events().users().size(), data.catalogue().items.size());
  if (const Index spilled = data.summary().spilled_bytes + data.events().spilled_bytes(); spilled > 0) {
    text += fmt::format(", grouped in {:.1f} s through {:.1f} MiB of disk", taken.count(),
                        static_cast<double>(spilled) / (1 << 20));
  }
  return text;
}

// Collective.
TrainingBatches::Facts facts_of(const Job& job, const Dataset& data, const std::optional<RunState>& saved,
                                Seconds taken) {
  const bool is_chained = saved && !saved->counters.contains(kFingerprintVersion);
  const std::uint64_t of_events =
      is_chained ? data.events().chained_fingerprint() : data.events().fingerprint();
  TrainingBatches::Facts facts{summary_of(data, taken), "events", data.fingerprint(of_events),
                               SampleOrder::kVersion};
  facts.items = count_of(data.catalogue().items);
  facts.counters = data.summary().precedents;
  if (!is_chained) {
    facts.counters[kFingerprintVersion] = 2;
  }
  if (data.features() != nullptr) {
    facts.sums =
        saved ? moments_among(saved->sums) : sums_of(job.data.format.features, data.features()->statistics());
  }
  return facts;
}

class EventBatches final : public TrainingBatches {
 public:
  EventBatches(Context& context, const Job& job, const Graph& graph, std::shared_ptr<const Dataset> data,
               Facts facts)
      : job_(job),
        graph_(graph),
        data_(std::move(data)),
        facts_(std::move(facts)),
        order_(data_->train().size(), job.train.batch_size, job.train.shuffle, job.seed),
        feeder_(context, graph, data_->features(), job.train.micro_batches),
        probe_feeder_(context, graph, data_->features(), job.train.micro_batches) {}

  Facts facts() const override { return facts_; }
  const ItemNames& item_names() const override { return data_->summary().item_names; }
  BatchCursor& cursor() override { return order_.cursor(); }

  const Batch& next(Index step) override { return feeder_.feed(data_->train(), order_.next_batch(), step); }

  const Batch& probe(Index step) override {
    SampleOrder unshuffled(data_->train().size(), job_.train.batch_size, false, job_.seed);
    return probe_feeder_.feed(data_->train(), unshuffled.next_batch(), step);
  }

  std::unique_ptr<TrainingBatches> regrouped(Context& context, const Job& job) const override {
    return std::make_unique<EventBatches>(context, job, graph_, data_, facts_);
  }

 private:
  const Job& job_;
  const Graph& graph_;
  std::shared_ptr<const Dataset> data_;
  Facts facts_;
  SampleOrder order_;
  BatchFeeder feeder_;
  BatchFeeder probe_feeder_;
};

// `samples` are those of `data`.
class EventEvaluator final : public Evaluator {
 public:
  EventEvaluator(Context& context, const Job& job, Scorer& model, std::shared_ptr<const Dataset> data,
                 const EventSamples& samples)
      : data_(std::move(data)), samples_(samples), retrieval_(context, job, model, data_->features()) {}

  Metrics evaluate() override { return retrieval_.evaluate(samples_); }

 private:
  std::shared_ptr<const Dataset> data_;
  const EventSamples& samples_;
  RetrievalEvaluator retrieval_;
};

std::unique_ptr<Evaluator> evaluator_of(Context& context, const Job& job, Scorer& model,
                                        const std::shared_ptr<const Dataset>& data,
                                        const EventSamples& samples) {
  if (!job.data.samples.is_ranking()) {
    return std::make_unique<EventEvaluator>(context, job, model, data, samples);
  }
  const auto feeder = std::make_shared<BatchFeeder>(context, model.graph(), data->features());
  // It holds on to the data, in which the samples lie.
  const auto pass = [&job, &samples, data, feeder](const std::function<void(const Batch&)>& visit) {
    SampleOrder order(samples.size(), job.eval.batch_size, false, job.seed);
    while (order.cursor().position().epoch == 0) {
      visit(feeder->feed(samples, order.next_batch(), 0));
    }
  };
  return make_row_evaluator(context, job, model, pass);
}

void require_training_samples(const Dataset& data, const SampleRule& rule) {
  if (data.train().size() > 0) {
    return;
  }
  require(!rule.validation_from && !rule.test_from, "data.{}: nothing is left to train on before that time",
          rule.validation_from ? "validation_from" : "test_from");
  refuse("data.train: no user has {} left once the last events are held out",
         rule.is_ranking() ? "an event" : "a history and a next event");
}

}  // namespace

JobData open_events(Context& context, const Job& job, Scorer& model, Purpose purpose,
                    const std::optional<RunState>& saved) {
  RowFinisher::MomentsOf saved_moments;
  if (saved) {
    saved_moments = [&](const ColumnSpec& spec) {
      return moments_in(saved->sums, spec);
    };
  }
  const auto start = std::chrono::steady_clock::now();
  const auto dataset = std::make_shared<const Dataset>(context.ranks(), job, saved_moments);
  const Seconds taken = std::chrono::steady_clock::now() - start;
  JobData data;
  data.warnings = dataset->warnings();
  if (purpose != Purpose::plan) {
    collectively(context.ranks(),
                 [&] { data.test = evaluator_of(context, job, model, dataset, dataset->test()); });
  }
  if (purpose == Purpose::evaluate) {
    return data;
  }
  require_training_samples(*dataset, job.data.samples);
  const TrainingBatches::Facts facts = facts_of(job, *dataset, saved, taken);
  collectively(context.ranks(), [&] {
    if (!job.data.samples.is_ranking()) {
      model.set_catalogue(dataset->catalogue().items, dataset->catalogue().shares);
    }
    data.train = std::make_unique<EventBatches>(context, job, model.graph(), dataset, facts);
    if (dataset->validation() != nullptr && purpose == Purpose::train) {
      data.validation = evaluator_of(context, job, model, dataset, *dataset->validation());
    }
  });
  return data;
}

}  // namespace shoal
