#include "shoal/engine/plan/sample.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/job_data.h"

namespace shoal {
namespace {

constexpr Index kMostBatches = 24;
constexpr Index kFewestBatches = 2;
constexpr Index kEnoughPositions = Index{1} << 19;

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
    for (Asked& asked : sampled.tables.emplace_back(asked_of(lookup, batch))) {
      sort_distinct(asked.ids);
    }
    positions += lookup.starts(batch, true).back();
  }
  return positions;
}

// The first of `shares` shares of each batch, from the start of the data.
class Regrouped {
 public:
  Regrouped(Context& context, const TrainingBatches& data, Job job, int shares, Index batch_size,
            Index batches)
      : context_(context.ranks(), context.device(), {.shares = shares, .on_gpus = context.is_on_gpus()}),
        job_(std::move(job)) {
    job_.train.batch_size = batch_size;
    job_.train.steps = batches;
    job_.train.shuffle_window = std::min(job_.train.shuffle_window, batches * batch_size);
    batches_ = data.regrouped(context_, job_);
  }

  const Batch& next() { return batches_->next(++step_); }

 private:
  Context context_;
  Job job_;
  std::unique_ptr<TrainingBatches> batches_;
  Index step_ = 0;
};

void sample_batches(Context& context, const Job& job, Model& model, TrainingBatches& data,
                    JobSample& sample) {
  constexpr Index kMostShares = 8;
  const Index samples = data.cursor().samples();
  const Index data_ranks = model.graph().settings().mesh.shape()[kDataAxis];
  const Index share =
      ceil_div(ceil_div(job.train.batch_size, job.train.micro_batches), data_ranks) * job.train.micro_batches;
  Index shares = data_ranks;
  Index batch_size = job.train.batch_size;
  if (data_ranks > kMostShares || samples < batch_size) {
    // Sequences are dealt by their cost, and a few shares come out about as even as many do.
    shares = job.data.rows ? 1 : std::clamp<Index>(samples / share, 1, std::min(kMostShares, data_ranks));
    batch_size = share * shares;
  }
  sample.scale = static_cast<double>(job.train.batch_size) / static_cast<double>(batch_size);

  // The rows of all these are decoded together, however many are then taken.
  const Index enough = job.data.rows
                           ? ceil_div(kEnoughPositions, share * count_of(model.graph().schema().fields))
                           : kMostBatches;
  const Index wanted = std::min(enough, kMostBatches);
  const Index batches =
      std::max<Index>(std::min({wanted, samples / batch_size, job.train.steps.value_or(wanted)}), 1);
  Regrouped first_share(context, data, job, static_cast<int>(shares), batch_size, batches);
  for (Index step = 0, positions = 0;
       step < batches && (step < kFewestBatches || positions < kEnoughPositions); ++step) {
    positions += note(first_share.next(), model, sample.batches.emplace_back());
  }
  if (samples < job.train.batch_size) {
    sample.warnings.push_back(
        fmt::format("the data have {} samples, fewer than train.batch_size; this plan is for batches of {}",
                    samples, sample.batch_size()));
  }
}

// `ids` are ascending.
Index count_reaching(const std::vector<Id>& ids, Index threshold) {
  Index count = 0;
  for (Index i = 0; i + threshold <= count_of(ids); ++i) {
    count += (i == 0 || ids[i - 1] != ids[i]) && ids[i + threshold - 1] == ids[i] ? 1 : 0;
  }
  return count;
}

// Such counts grow as a power of the samples (Heaps' law), which their first half and their whole fix.
IdCensus extrapolate(const std::vector<Id>& half, std::vector<Id> all, double coverage, Index threshold) {
  const auto at_the_end = [&](Index times, double most_power) {
    const auto count = static_cast<double>(count_reaching(all, times));
    const double power = std::log2(count / std::max(static_cast<double>(count_reaching(half, times)), 1.0));
    return std::llround(count * std::pow(coverage, std::clamp(power, 0.0, most_power)));
  };
  IdCensus census{at_the_end(1, 1)};
  census.admitted = std::min<Index>(census.distinct, at_the_end(threshold, 2));
  all.erase(std::unique(all.begin(), all.end()), all.end());
  census.some = std::move(all);
  return census;
}

void take_census(Context& context, Job job, Model& model, TrainingBatches& data, JobSample& sample) {
  const std::deque<Lookup>& lookups = model.embeddings().all();
  sample.tables.resize(lookups.size());
  std::vector<std::size_t> unknown;
  for (std::size_t table = 0; table < lookups.size(); ++table) {
    if (!model.table_specs()[table].expected_rows && lookups[table].catalogue().size() == 0) {
      unknown.push_back(table);
    }
  }
  if (unknown.empty()) {
    return;
  }
  const Index samples = data.cursor().samples();
  const Index seen = job.train.steps ? *job.train.steps * job.train.batch_size : job.train.epochs * samples;
  const Index once = std::clamp<Index>(seen, 1, samples);
  const BatchSchema& schema = model.graph().schema();
  const Index half = std::clamp<Index>(kEnoughPositions / (schema.longest_sequence * count_of(schema.fields)),
                                       1, ceil_div(once, 2));
  job.train.micro_batches = 1;
  Regrouped halves(context, data, std::move(job), 1, half, 2);

  std::vector<std::array<std::vector<Id>, 2>> ids(lookups.size());
  Index taken = 0;
  for (std::size_t part = 0; part < 2; ++part) {
    const Batch& batch = halves.next();
    taken += batch.jagged.samples;
    for (const std::size_t table : unknown) {
      std::vector<Id>& so_far = ids[table][part] = ids[table].front();
      for (const Asked& asked : asked_of(lookups[table], batch)) {
        so_far.insert(so_far.end(), asked.ids.begin(), asked.ids.end());
      }
      std::ranges::sort(so_far);
    }
  }
  for (const std::size_t table : unknown) {
    const Index threshold =
        ceil_div(model.table_specs()[table].admit_count, std::max<Index>(seen / samples, 1));
    sample.tables[table] = extrapolate(ids[table].front(), std::move(ids[table].back()),
                                       static_cast<double>(once) / static_cast<double>(taken), threshold);
    if (const std::optional<Index> items = data.facts().items; items && !lookups[table].has_bags()) {
      IdCensus& census = sample.tables[table];
      census.distinct = std::min(census.distinct, *items);
      census.admitted = std::min(census.admitted, *items);
    }
  }
}

}  // namespace

void sort_distinct(std::vector<Id>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

Index JobSample::samples_of(const Batch& batch, Index micro_batch) const {
  return std::llround(static_cast<double>(batch.slices[micro_batch].micro_batch.size()) * scale);
}

Index JobSample::batch_size() const {
  return std::llround(static_cast<double>(batches.front().batch().slices.back().micro_batch.end) * scale);
}

JobSample take_sample(Context& context, const Job& job, Model& model) {
  const JobData data = open_data(context, job, model, Purpose::plan);
  JobSample sample;
  sample_batches(context, job, model, *data.train, sample);
  take_census(context, job, model, *data.train, sample);
  return sample;
}

}  // namespace shoal
