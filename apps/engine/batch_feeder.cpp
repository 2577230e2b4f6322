#include "shoal/engine/batch_feeder.h"

#include <algorithm>

namespace shoal {

BatchFeeder::BatchFeeder(Context& context, const Graph& graph, const EventFeatures* features,
                         Index micro_batches, bool always_pad)
    : ranks_(context.data_group().host()),
      replicas_(context.replicas()),
      graph_(graph),
      micro_batches_(micro_batches),
      packer_(graph, features, always_pad || context.is_on_gpus()) {}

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

const Batch& BatchFeeder::feed(const EventSamples& samples, std::span<const Index> global_batch, Index step) {
  std::vector<Sample> members;
  Index predicted = 0;
  for (const Index number : global_batch) {
    const Sample& sample = members.emplace_back(samples[number]);
    predicted += graph_.schema().has_candidates() ? sample.asked : sample.length;
  }
  const StepFacts facts{step, 1.0F / static_cast<float>(predicted)};
  fetch(samples.store(), members);
  draw_targets(members, step);
  std::vector<TokenRun> runs;
  for (std::size_t i = 0; i < events_.size(); ++i) {
    const Events candidates = events_[i].slice(events_[i].count - samples_[i].asked, samples_[i].asked);
    // One request ranks them all, at the time of the first. The later times would tell of the future.
    for (Index event = 1; event < candidates.count; ++event) {
      words_[candidates.slice(event, 1).words - words_.data() + 1] = candidates.time(0);
    }
    runs.push_back({samples_[i].events.user, events_[i], candidates.count});
  }
  return packer_.pack(runs, share_, facts, drawn_targets_);
}

}  // namespace shoal
