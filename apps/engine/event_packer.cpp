#include "shoal/engine/event_packer.h"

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

struct EventPacker::Request {
  std::span<const TokenRun> samples;
  const BatchShare& share;
  StepFacts facts;
};

EventPacker::EventPacker(const Graph& graph, const EventFeatures* features, bool pads, Index spare_candidates)
    : graph_(graph), features_(features) {
  const auto builder_of = [&](View view, std::vector<Field> fields) {
    const BatchSchema schema{std::move(fields), graph.longest_sequence(view) + spare_candidates,
                             graph.schema().most_candidates + spare_candidates};
    return std::make_unique<BatchBuilder>(graph.device(), schema, pads);
  };
  of_events_ = builder_of(View::events, graph.schema().fields);
  if (graph.schema().has_candidates()) {
    of_candidates_ = builder_of(View::candidates, graph.schema().fields);
  }
  if (graph.data().assembly) {
    of_assembled_ = builder_of(View::assembled, {graph.schema().fields.front()});
  }
}

// Takes `views_` and `runs_`, and leaves them empty.
const Batch& EventPacker::build(BatchBuilder& builder, const Request& request, const BatchExtras& extras) {
  const std::vector<TokenRun> runs = std::exchange(runs_, {});
  const std::vector<SampleView> views = std::exchange(views_, {});
  if (features_ != nullptr) {
    features_->describe(runs, described_);
  }
  return builder.build(views, request.share, request.facts, described_, extras);
}

const Batch& EventPacker::pack_assembled(const Request& request) {
  const Assembly assembly = graph_.assembly();
  std::vector<SampleView> views;
  assembled_times_.clear();
  for (const auto& [user, events, candidates] : request.samples) {
    const Index history = events.count - candidates;
    assembled_times_.insert(assembled_times_.end(), assembly.contextual, 0);
    for (Index event = 0; event < events.count; ++event) {
      assembled_times_.push_back(events.time(event));
      if (assembly.interleaves && event < history) {
        assembled_times_.push_back(events.time(event));
      }
    }
    views.push_back({.length = assembly.length(history, candidates), .targets = candidates});
  }
  const std::int64_t* times = assembled_times_.data();
  for (SampleView& view : views) {
    view.fields.front() = times;
    times += view.length;
  }
  return of_assembled_->build(views, request.share, request.facts);
}

const Batch& EventPacker::pack_for_ranking(const Request& request) {
  const Batch* assembled = of_assembled_ ? &pack_assembled(request) : nullptr;
  for (const auto& [user, events, count] : request.samples) {
    const Events candidates = events.slice(events.count - count, count);
    views_.push_back(ranking_view(candidates, count));
    runs_.push_back({user, candidates});
  }
  const BatchExtras extras{.assembled = assembled, .candidates = &build(*of_candidates_, request)};
  for (const TokenRun& sample : request.samples) {
    views_.push_back(ranking_view(sample.events, sample.candidates));
    runs_.push_back(sample);
  }
  return build(*of_events_, request, extras);
}

const Batch& EventPacker::pack(std::span<const TokenRun> samples, const BatchShare& share,
                               const StepFacts& facts, std::span<const Id> drawn_targets) {
  const Request request{samples, share, facts};
  if (of_candidates_) {
    return pack_for_ranking(request);
  }
  for (const TokenRun& sample : samples) {
    const Events tokens = sample.events.slice(0, sample.events.count - 1);
    views_.push_back(retrieval_view(tokens));
    runs_.push_back({sample.user, tokens});
  }
  return build(*of_events_, request, {drawn_targets});
}

}  // namespace shoal
