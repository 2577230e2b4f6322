#include "shoal/bench/embedding.h"

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "shoal/bench/id_stream.h"
#include "shoal/engine/table_metrics.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

constexpr Index kTables = 10;
constexpr Index kDim = 128;
constexpr double kLearningRate = 0.01;
constexpr double kEpsilon = 1e-3;

struct Workload {
  IdStream::Shape ids;
  TableSpec table;
  bool bags = false;
  Index first_rows = 0;  // Of each table.
  Index warm_up = 0;
  Index run = 0;  // Steps that are timed together. A run has as many sweeps as any other.
  Index runs = 0;
};

void use_filters(Workload& work, Index sweep_every) {
  work.table.admit_count = 2;
  work.table.evict_every = sweep_every;
  work.table.evict_after = 2 * sweep_every;
  work.warm_up = 4 * sweep_every;
  work.run = sweep_every;
}

Workload workload_of(EmbeddingCase which, const Device& device) {
  const Index divisor = device.is_cuda() ? 1 : 10;
  Workload work{
      {kTables, 1'677'721 / divisor, 104'857 / divisor, 16},
      {"", kDim, Initializer::uniform(0.02), {UpdateRule::Kind::sgd, {kLearningRate}, 0.9, 0.999, kEpsilon}}};
  work.first_rows = work.ids.known_ids;
  work.run = device.is_cuda() ? 32 : 1;
  work.warm_up = 32;
  work.runs = 31;
  // Where it matters which ids come back, none does for having been in the rotation.
  const auto never_repeat = [&] {
    work.runs = 7;
    work.ids.batches = work.warm_up + work.run * work.runs + 2;
  };
  switch (which) {
    case EmbeddingCase::adam:
      work.table.rule.kind = UpdateRule::Kind::adam;
      break;
    case EmbeddingCase::bags:
      work.bags = true;
      break;
    case EmbeddingCase::filters:
      use_filters(work, 50);
      never_repeat();
      break;
    case EmbeddingCase::hot:
      work.ids.hot_tenths = 5;
      break;
    case EmbeddingCase::cached:
      work.table.cache_rows = work.ids.known_ids / 10;
      never_repeat();
      break;
    case EmbeddingCase::lru:
      work.first_rows = work.ids.known_ids / 2;
      work.table.max_rows = work.first_rows;
      work.table.on_full = TableSpec::OnFull::lru;
      never_repeat();
      break;
    case EmbeddingCase::stream:
      use_filters(work, 10);
      work.first_rows = 0;
      work.ids.new_tenths = 8;
      work.runs = 10 * divisor;
      work.ids.batches = 64;
      break;
    case EmbeddingCase::plain:
      break;
  }
  return work;
}

std::vector<std::int32_t> numbers_up_to(Index last) {
  std::vector<std::int32_t> numbers(last + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// The tables of a job in training, with nothing between their outputs and their gradients.
class Training {
 public:
  Training(Context& context, const Workload& work)
      : device_(context.device()),
        work_(work),
        share_(shard_extent(work.ids.batch_size, context.ranks().size(), context.ranks().rank())),
        stream_(device_, work.ids),
        offsets_(device_, numbers_up_to(share_.size())),
        facts_(device_, 2),
        ids_(device_, 2 * kTables * share_.size()),
        outputs_(device_),
        gradients_(device_),
        embeddings_(device_, context.groups().all(), RandomKey(1)) {
    outputs_.resize(kTables * share_.size(), kDim);
    gradients_.resize(kTables * share_.size(), kDim);
    bytes_before_tables_ = device_.live_bytes();
    for (Index table = 0; table < kTables; ++table) {
      add_table(table);
    }
  }

  void take_steps(Index count) {
    for (const Index end = step_ + count; step_ < end;) {
      ++step_;
      const Batch& batch = step_ == 1 ? feed(step_) : batches_[step_ % 2];
      embeddings_.begin_step(batch, true, &feed(step_ + 1));
      embeddings_.run_step([this] {
        embeddings_.forward();
        embeddings_.route_ahead();
        embeddings_.backward();
        embeddings_.update();
      });
      embeddings_.end_step();
    }
  }

  // Takes the first step, and compares the last table's rows after it with plain arithmetic.
  void check_first_step() {
    take_steps(1);
    embeddings_.begin_step(batches_[1], false);
    embeddings_.forward();
    const Index table = kTables - 1;
    const std::vector<float> got = read_tensor(device_, part_of(outputs_, table));
    const Index size = work_.ids.batch_size;
    const Array<Id> all_ids(device_, kTables * size);
    stream_.write(1, 0, size, all_ids.data());
    const std::vector<Id> ids = download(device_, all_ids.data() + table * size, size);
    const std::unordered_map<Id, std::vector<double>> want = plain_first_step(table, ids);
    for (Index i = 0; i < count_of(got); ++i) {
      const double error = std::abs(got[i] - want.at(ids[share_.begin + i / kDim])[i % kDim]);
      ensure(error < 2e-5, "a row differs from the reference by {:.2g}", error);
    }
  }

  Embeddings& embeddings() { return embeddings_; }
  // With all that a step needs beside the rows.
  Index table_bytes() const { return device_.live_bytes() - bytes_before_tables_; }

 private:
  Tensor part_of(const TensorBuffer& buffer, Index table) const {
    return buffer.view().slice(table * share_.size(), share_.size());
  }

  void add_table(Index table) {
    TableSpec spec = work_.table;
    spec.name = std::to_string(table);
    Lookup& lookup = embeddings_.add(spec);
    lookup.add_feature({static_cast<int>(table), work_.bags, false,
                        [this, table] { return part_of(outputs_, table); },
                        [this, table] {
                          return part_of(gradients_, table);
                        }});
    std::vector<Id> ids = scattered_ids(table, 0, work_.first_rows);
    std::erase_if(ids, [&](Id id) { return !lookup.owns(id); });
    add_ids(lookup.table(), ids);
    fill_with_gradients(device_, part_of(gradients_, table), table, share_.begin);
  }

  const Batch& feed(Index step) {
    const Index turn = step % 2;
    Id* ids = ids_.data() + turn * kTables * share_.size();
    stream_.write(step, share_.begin, share_.size(), ids);
    host_facts_[step % kFactsInFlight].step = step;
    device_.copy(facts_.data() + turn, &host_facts_[step % kFactsInFlight], sizeof(StepFacts));
    Batch& batch = batches_[turn];
    batch = {{share_.size(), share_.size(), 1, offsets_.data()}, facts_.data() + turn};
    for (Index table = 0; table < kTables; ++table) {
      batch.fields.push_back(ids + table * share_.size());
      batch.bags.push_back({offsets_.data(), batch.fields.back(), nullptr, share_.size()});
    }
    batch.step = step;
    return batch;
  }

  std::unordered_map<Id, std::vector<double>> plain_first_step(Index table, const std::vector<Id>& ids) {
    std::unordered_map<Id, std::vector<double>> rows;
    std::unordered_map<Id, Index> counts;
    for (Index position = 0; position < count_of(ids); ++position) {
      std::vector<double>& sums = rows.try_emplace(ids[position], kDim).first->second;
      ++counts[ids[position]];
      for (Index c = 0; c < kDim; ++c) {
        sums[c] += made_up_gradient(table, position, c);
      }
    }
    const RandomKey key = embeddings_.all()[table].table().key();
    const bool adam = work_.table.rule.kind == UpdateRule::Kind::adam;
    for (auto& [id, row] : rows) {
      const bool has_row = work_.first_rows == work_.ids.known_ids || counts[id] >= work_.table.admit_count;
      for (Index c = 0; c < kDim; ++c) {
        const double direction = adam ? row[c] / (std::abs(row[c]) + kEpsilon) : row[c];
        row[c] = has_row ? work_.table.initializer(key.with(id), c) - kLearningRate * direction : 0;
      }
    }
    return rows;
  }

  static constexpr Index kFactsInFlight = 64;

  Device& device_;
  Workload work_;
  Extent share_;
  IdStream stream_;
  Array<std::int32_t> offsets_;
  std::array<StepFacts, kFactsInFlight> host_facts_{};
  Array<StepFacts> facts_;
  Array<Id> ids_;
  std::array<Batch, 2> batches_;
  TensorBuffer outputs_, gradients_;
  Embeddings embeddings_;
  Index bytes_before_tables_ = 0;
  Index step_ = 0;
};

double total_of(const Metrics& metrics, std::string_view figure) {
  double total = 0;
  for (const auto& [name, value] : metrics) {
    total += name.substr(name.rfind('.') + 1) == figure ? value : 0;
  }
  return total;
}

}  // namespace

BenchmarkResult time_embedding_step(Context& context, EmbeddingCase which) {
  Device& device = context.device();
  const Workload work = workload_of(which, device);
  Training training(context, work);
  training.check_first_step();
  training.take_steps(work.warm_up - 1);
  TableMetrics monitor(training.embeddings());
  monitor.collect();
  monitor.take();

  BenchmarkResult result;
  const Index bytes_at_first = training.table_bytes();
  for (Index run = 0; run < work.runs; ++run) {
    result.milliseconds.push_back(time_ms(device, [&] { training.take_steps(work.run); }) /
                                  static_cast<double>(work.run));
  }
  result.peak_bytes = device.peak_bytes();
  monitor.collect();
  const Metrics figures = monitor.take();
  const auto steps = static_cast<double>(work.run * work.runs);
  const auto ids = static_cast<double>(kTables * work.ids.batch_size);
  const double distinct = total_of(figures, "unique_ratio") / kTables * ids;
  result.details = {{"ids", steps * ids},
                    {"rows", total_of(figures, "rows")},
                    {"table_bytes_at_first", bytes_at_first},
                    {"table_bytes", training.table_bytes()},
                    {"first_ms", result.milliseconds.front()},
                    {"last_ms", result.milliseconds.back()},
                    {"distinct_a_step", distinct}};
  for (const char* event : {"admitted", "rejected", "evicted", "cache_misses"}) {
    if (const double total = total_of(figures, event); total > 0) {
      result.details.emplace_back(fmt::format("{}_a_step", event), total / steps);
    }
  }

  // Outputs are written and gradients read. A distinct row is read, and then read and written with its state.
  const double rows = distinct - total_of(figures, "rejected") / steps;
  const auto vector_bytes = static_cast<double>(kDim * sizeof(float));
  const double bytes =
      (2 * ids + rows) * vector_bytes + 2 * rows * static_cast<double>(RowStore::row_bytes(work.table));
  result.floor_ms = floor_ms(device, DType::f32, {bytes / context.ranks().size(), 0});
  return result;
}

}  // namespace shoal
