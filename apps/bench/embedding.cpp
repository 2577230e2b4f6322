#include "shoal/bench/embedding.h"

#include "shoal/bench/table_training.h"
#include "shoal/engine/table_metrics.h"

namespace shoal {
namespace {

constexpr Index kTables = TableTraining::kTables;
constexpr Index kDim = TableTraining::kDim;

using Workload = TableTraining::Workload;

void use_filters(Workload& work, Index sweep_every) {
  work.table.admit_count = 2;
  work.table.evict_every = sweep_every;
  work.table.evict_after = 2 * sweep_every;
  work.warm_up = 4 * sweep_every;
  work.run = sweep_every;
}

Workload workload_of(EmbeddingCase which, const Device& device) {
  const Index divisor = device.is_cuda() ? 1 : 10;
  Workload work = TableTraining::usual_workload(1'677'721 / divisor, 104'857 / divisor);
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
  TableTraining training(context, work);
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
