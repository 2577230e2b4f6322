#include "shoal/engine/plan/sample.h"

#include <algorithm>

#include "shoal/engine/job_data.h"

namespace shoal {
namespace {

constexpr Index kMostBatches = 24;
constexpr Index kFewestBatches = 2;
constexpr Index kEnoughPositions = Index{1} << 20;

Index bytes_of(const Batch& batch, const BatchSchema& schema) {
  const Index tokens = batch.jagged.tokens;
  Index bytes = 4 * batch.jagged.samples + 8 * tokens;
  for (std::size_t field = 0; field < batch.fields.size(); ++field) {
    const Bags& bags = batch.bags[field];
    bytes += round_up(batch.fields[field] != nullptr ? 8 * tokens : 0, 256) +
             round_up(batch.numbers[field] != nullptr ? 4 * tokens * schema.fields[field].width : 0, 256) +
             round_up(bags.offsets != nullptr ? 4 * (tokens + 1) : 0, 256) +
             round_up(bags.capacity * (bags.weights != nullptr ? 12 : 8), 256);
  }
  return bytes;
}

std::vector<Asked> asked_of(const Lookup& lookup, const Batch& batch) {
  const std::vector<Index> starts = lookup.starts(batch, true);
  Device& device = lookup.table().device();
  const Array<Id> ids(device, starts.back());
  const Array<std::int32_t> occurrences(device, starts.back());
  std::vector<FeatureIds> features;
  lookup.ask(batch, true, ids.data(), occurrences.data(), features);
  copy_feature_ids(device, batch, features);

  std::vector<Asked> parts(starts.size() - 1);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if (part < features.size()) {
      parts[part] = {features[part].feature->layer, features[part].feature->pools()};
    }
    parts[part].positions = starts[part + 1] - starts[part];
    for (Index position = starts[part]; position < starts[part + 1]; ++position) {
      if (occurrences.data()[position] != kNone) {
        parts[part].ids.push_back(ids.data()[position]);
      }
    }
    sort_distinct(parts[part].ids);
  }
  return parts;
}

// Returns how many positions its lookups have.
Index note(const Batch& batch, Model& model, SampledBatch& sampled) {
  for (const View view : {View::events, View::assembled, View::candidates}) {
    if (const Batch* part = batch.in(view)) {
      sampled.views[static_cast<std::size_t>(view)] = *part;
      sampled.bytes += bytes_of(*part, model.graph().schema());
    }
  }
  sampled.views.front().assembled = &sampled.views[static_cast<std::size_t>(View::assembled)];
  sampled.views.front().candidates = &sampled.views[static_cast<std::size_t>(View::candidates)];
  Index positions = 0;
  for (const Lookup& lookup : model.embeddings().all()) {
    sampled.tables.push_back(asked_of(lookup, batch));
    positions += lookup.starts(batch, true).back();
  }
  return positions;
}

}  // namespace

void sort_distinct(std::vector<Id>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

// Sequences are dealt by their cost, and a few shares come out about as even as many do.
int shares_to_sample(const Job& job, Index data_ranks) {
  constexpr Index kMostShares = 8;
  if (data_ranks <= kMostShares) {
    return static_cast<int>(data_ranks);
  }
  return job.data.rows ? 1 : kMostShares;
}

JobSample take_sample(Context& context, Job job, Model& model) {
  const Job::Train real = job.train;
  const Index data_ranks = model.graph().settings().mesh.shape()[kDataAxis];
  const Index shares = context.replicas().shares;
  if (shares < data_ranks) {
    const Index share = ceil_div(ceil_div(real.batch_size, real.micro_batches), data_ranks);
    job.train.batch_size = share * shares * real.micro_batches;
  }
  job.train.steps = kMostBatches;
  job.train.shuffle_window = std::min(real.shuffle_window, kMostBatches * job.train.batch_size);
  const JobData data = open_data(context, job, model, Purpose::plan);

  const Index samples = data.train->cursor().samples();
  const Index full_batches = std::clamp<Index>(samples / job.train.batch_size, 1, kMostBatches);
  JobSample sample;
  Index taken = 0;
  for (Index step = 1, positions = 0;
       step <= full_batches && (step <= kFewestBatches || positions < kEnoughPositions); ++step) {
    const Batch& batch = data.train->next(step);
    positions += note(batch, model, sample.batches.emplace_back());
    taken += batch.jagged.samples;
  }
  const Index seen = real.steps ? std::min(samples, *real.steps * real.batch_size) : samples;
  sample.coverage = static_cast<double>(seen) / static_cast<double>(taken);
  sample.scale = static_cast<double>(real.batch_size) / static_cast<double>(job.train.batch_size);
  return sample;
}

}  // namespace shoal
