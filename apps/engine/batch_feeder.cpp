#include "shoal/engine/batch_feeder.h"

#include <algorithm>

namespace shoal {
namespace {

// The fields are in the order of `SampleRule::schema`, here and below.
SampleView retrieval_view(const Events& tokens) {
  const std::int64_t* next = tokens.words + tokens.width;
  return {.length = tokens.count,
          .fields = {tokens.words, next, tokens.words + 1, next + 1},
          .stride = tokens.width};
}

SampleView ranking_view(const Events& tokens, Index candidates) {
  return {.length = tokens.count,
          .fields = {tokens.words + 1, tokens.words},
          .targets = candidates,
          .stride = tokens.width};
}

}  // namespace

BatchFeeder::BatchFeeder(Context& context, const Graph& graph, const EventFeatures* features,
                         Index micro_batches, bool always_pad)
    : ranks_(context.data_group().host()),
      replicas_(context.replicas()),
      graph_(graph),
      features_(features),
      micro_batches_(micro_batches),
      of_events_(context.device(), graph.schema(), always_pad || context.is_on_gpus()) {
  const auto builder_of = [&](View view, std::vector<Field> fields) {
    const BatchSchema schema{std::move(fields), graph.longest_sequence(view), graph.schema().most_candidates};
    return std::make_unique<BatchBuilder>(context.device(), schema, always_pad || context.is_on_gpus());
  };
  if (graph.schema().has_candidates()) {
    of_candidates_ = builder_of(View::candidates, graph.schema().fields);
  }
  if (graph.data().assembly) {
    of_assembled_ = builder_of(View::assembled, {graph.schema().fields.front()});
  }
}

double BatchFeeder::cost_of(Index tokens, Index candidates) const {
  const std::array<Index, kViews> lengths{tokens, graph_.assembly().length(tokens - candidates, candidates),
                                          candidates};
  auto cost = static_cast<double>(tokens);
  for (const NodeInfo& node : graph_.data().nodes) {
    cost += node.cost.of(lengths[static_cast<std::size_t>(node.space.view)]);
  }
  return cost;
}

void BatchFeeder::fetch(const EventStore& store, std::span<const Sample> global_batch) {
  std::vector<EventRange> ranges;
  std::vector<double> costs;
  for (const Sample& sample : global_batch) {
    ranges.push_back(sample.events);
    costs.push_back(replicas_.shares > 1 ? cost_of(sample.length, sample.asked) : 1);
  }
  share_ = BatchShare(costs, replicas_.shares, ranks_.rank(), micro_batches_);
  events_ = store.fetch(ranges, share_.holders(), replicas_, words_);
  places_.clear();
  samples_.clear();
  for (Index place = 0; place < count_of(global_batch); ++place) {
    if (share_.holders()[place] == ranks_.rank()) {
      places_.push_back(place);
      samples_.push_back(global_batch[place]);
    }
  }
}

// Every rank draws the same tokens, and their holders tell the others.
void BatchFeeder::draw_targets(std::span<const Sample> global_batch, Index step) {
  drawn_targets_.assign(graph_.data().drawn_targets, 0);
  if (drawn_targets_.empty()) {
    return;
  }
  std::vector<Index> starts{0};
  for (const Sample& sample : global_batch) {
    starts.push_back(starts.back() + sample.length);
  }
  const RandomKey key = graph_.settings().seed.with("drawn targets").with(step);
  for (Index draw = 0; draw < count_of(drawn_targets_); ++draw) {
    const Index token = key.below(draw, starts.back());
    const Index place = std::ranges::upper_bound(starts, token) - starts.begin() - 1;
    if (share_.holders()[place] == ranks_.rank()) {
      const Events& events = events_[std::ranges::lower_bound(places_, place) - places_.begin()];
      drawn_targets_[draw] = events.item(token - starts[place] + 1);
    }
  }
  ranks_.all_reduce(drawn_targets_.data(), count_of(drawn_targets_), DType::i64, Reduction::sum);
}

// Takes `views_` and `runs_`, and leaves them empty.
const Batch& BatchFeeder::build(BatchBuilder& builder, const StepFacts& facts, const BatchExtras& extras) {
  if (features_ != nullptr) {
    features_->describe(runs_, described_);
  }
  const Batch& batch = builder.build(views_, share_, facts, described_, extras);
  views_.clear();
  runs_.clear();
  return batch;
}

const Batch& BatchFeeder::build_for_retrieval(const StepFacts& facts) {
  for (std::size_t i = 0; i < events_.size(); ++i) {
    const Events tokens = events_[i].slice(0, events_[i].count - 1);
    views_.push_back(retrieval_view(tokens));
    runs_.push_back({samples_[i].events.user, tokens});
  }
  return build(of_events_, facts, {drawn_targets_});
}

const Batch& BatchFeeder::build_assembled(const StepFacts& facts) {
  const Assembly assembly = graph_.assembly();
  std::vector<SampleView> views;
  assembled_times_.clear();
  for (std::size_t i = 0; i < events_.size(); ++i) {
    const Index history = events_[i].count - samples_[i].asked;
    assembled_times_.insert(assembled_times_.end(), assembly.contextual, 0);
    for (Index event = 0; event < events_[i].count; ++event) {
      assembled_times_.push_back(events_[i].time(event));
      if (assembly.interleaves && event < history) {
        assembled_times_.push_back(events_[i].time(event));
      }
    }
    views.push_back({.length = assembly.length(history, samples_[i].asked), .targets = samples_[i].asked});
  }
  const std::int64_t* times = assembled_times_.data();
  for (SampleView& view : views) {
    view.fields.front() = times;
    times += view.length;
  }
  return of_assembled_->build(views, share_, facts);
}

const Batch& BatchFeeder::build_for_ranking(const StepFacts& facts) {
  for (std::size_t i = 0; i < events_.size(); ++i) {
    const Events candidates = events_[i].slice(events_[i].count - samples_[i].asked, samples_[i].asked);
    // One request ranks them all, at the time of the first. The later times would tell of the future.
    for (Index event = 1; event < candidates.count; ++event) {
      words_[candidates.slice(event, 1).words - words_.data() + 1] = candidates.time(0);
    }
    views_.push_back(ranking_view(candidates, candidates.count));
    runs_.push_back({samples_[i].events.user, candidates});
  }
  const BatchExtras extras{.assembled = of_assembled_ ? &build_assembled(facts) : nullptr,
                           .candidates = &build(*of_candidates_, facts)};
  for (std::size_t i = 0; i < events_.size(); ++i) {
    views_.push_back(ranking_view(events_[i], samples_[i].asked));
    runs_.push_back({samples_[i].events.user, events_[i], samples_[i].asked});
  }
  return build(of_events_, facts, extras);
}

const Batch& BatchFeeder::feed(const EventSamples& samples, std::span<const Index> global_batch, Index step) {
  std::vector<Sample> members;
  Index predicted = 0;
  for (const Index number : global_batch) {
    const Sample& sample = members.emplace_back(samples[number]);
    predicted += of_candidates_ ? sample.asked : sample.length;
  }
  const StepFacts facts{step, 1.0F / static_cast<float>(predicted)};
  fetch(samples.store(), members);
  draw_targets(members, step);
  return of_candidates_ ? build_for_ranking(facts) : build_for_retrieval(facts);
}

}  // namespace shoal
