#include "shoal/engine/table_metrics.h"

#include <fmt/core.h>

#include <cmath>

namespace shoal {
namespace {

constexpr double kFullSketch = 0.6;  // An eighth of all new ids then find their four cells taken.
constexpr Index kLongStandstill = 200;

// The copies of a replicated table would each count an event of theirs, and so would those of a loss.
enum class Counter : std::uint8_t { rank, shard, loss };

struct Event {
  const char* name;
  std::int64_t TableEvents::* count;
  Counter counter;
};

constexpr std::array<Event, 10> kEvents{{
    {"occurrences", &TableEvents::occurrences, Counter::shard},
    {"distinct", &TableEvents::distinct, Counter::shard},
    {"admitted", &TableEvents::admitted, Counter::shard},
    {"rejected", &TableEvents::rejected, Counter::shard},
    {"evicted", &TableEvents::evicted, Counter::shard},
    {"cache_hits", &TableEvents::cache_hits, Counter::rank},
    {"cache_misses", &TableEvents::cache_misses, Counter::rank},
    {"left_out_targets", &TableEvents::left_out_targets, Counter::loss},
    {"left_out_negatives", &TableEvents::left_out_negatives, Counter::loss},
    {"bytes_sent", &TableEvents::bytes_sent, Counter::rank},
}};

std::string counter_name(const Lookup& lookup, const Event& event) {
  return fmt::format("tables.{}.unlogged_{}", lookup.table().spec().name, event.name);
}

double ratio(double part, double whole, double otherwise) {
  return whole > 0 ? part / whole : otherwise;
}

}  // namespace

TableMetrics::TableMetrics(Embeddings& embeddings)
    : embeddings_(embeddings), tables_(embeddings.all().size()) {}

void TableMetrics::collect() {
  std::vector<TableCounters> counters = embeddings_.shards().take_counters();
  std::vector<Index> sums;
  std::vector<Index> largest;
  for (Index table = 0; table < count_of(tables_); ++table) {
    TableCounters& mine = counters[table];
    mine.events.bytes_sent = embeddings_.take_bytes_sent(table);
    const bool original = embeddings_.all()[table].is_original();
    for (const Event& event : kEvents) {
      const bool is_copy = (event.counter == Counter::shard && !original) ||
                           (event.counter == Counter::loss && embeddings_.all()[table].repeats_sources());
      sums.push_back(is_copy ? 0 : mine.events.*event.count);
    }
    sums.push_back(original ? mine.rows.ids : 0);
    sums.push_back(original ? mine.waiting.ids : 0);
    largest.push_back(mine.rows.ids);
  }
  Communicator& ranks = embeddings_.group().host();
  ranks.all_reduce(sums.data(), count_of(sums), DType::i64, Reduction::sum);
  ranks.all_reduce(largest.data(), count_of(largest), DType::i64, Reduction::max);
  auto sum = sums.begin();
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    for (const Event& event : kEvents) {
      tables_[table].events.*event.count += *sum++;
    }
    tables_[table].rows = *sum++;
    tables_[table].waiting = *sum++;
    tables_[table].most_rows_of_a_rank = largest[table];
    if (const CountSketch* sketch = embeddings_.all()[table].table().sketch()) {
      tables_[table].sketch_load = sketch->load();
    }
  }
}

double TableMetrics::mean_rows_of_a_rank(std::size_t table) const {
  const bool replicated = embeddings_.all()[table].table().spec().sharding == Sharding::replicated;
  return static_cast<double>(tables_[table].rows) / (replicated ? 1 : embeddings_.group().size());
}

Metrics TableMetrics::take() {
  Metrics metrics;
  for (std::size_t number = 0; number < tables_.size(); ++number) {
    const Lookup& lookup = embeddings_.all()[number];
    Table& table = lookup.table();
    const Figures& figures = tables_[number];
    const TableEvents events = std::exchange(tables_[number].events, {});
    const auto add = [&](std::string_view name, auto value) {
      metrics.emplace_back(fmt::format("tables.{}.{}", table.spec().name, name), static_cast<double>(value));
    };
    const auto fullest = static_cast<double>(figures.most_rows_of_a_rank);
    add("rows", figures.rows);
    add("load", table.spec().max_rows
                    ? static_cast<double>(figures.rows) / static_cast<double>(*table.spec().max_rows)
                    : fullest / static_cast<double>(table.ids().most_ids()));
    add("unique_ratio",
        ratio(static_cast<double>(events.distinct), static_cast<double>(events.occurrences), 1));
    add("admitted", events.admitted);
    add("rejected", events.rejected);
    add("evicted", events.evicted);
    add("bytes_sent", events.bytes_sent);
    add("owner_skew", ratio(fullest, mean_rows_of_a_rank(number), 1));
    if (table.waiting() != nullptr) {
      add("waiting", figures.waiting);
    }
    if (table.sketch() != nullptr) {
      add("sketch_load", figures.sketch_load);
    }
    if (table.cache() != nullptr) {
      add("cache_hits", events.cache_hits);
      add("cache_misses", events.cache_misses);
    }
    if (lookup.may_leave_out()) {
      add("left_out_targets", events.left_out_targets);
      add("left_out_negatives", events.left_out_negatives);
    }
  }
  return metrics;
}

std::vector<std::string> TableMetrics::take_warnings() {
  std::vector<std::string> warnings;
  for (std::size_t number = 0; number < tables_.size(); ++number) {
    Table& table = embeddings_.all()[number].table();
    const TableSpec& spec = table.spec();
    const Figures& figures = tables_[number];
    const auto is_news = [&](std::string_view subject) {
      return warned_.emplace(number, subject).second;
    };
    // Half as many again as its share, and well beyond what chance would give a small table.
    const double mean = mean_rows_of_a_rank(number);
    const bool skewed =
        static_cast<double>(figures.most_rows_of_a_rank) > 1.5 * mean + 3 * std::sqrt(mean) + 8;
    if (skewed && spec.sharding == Sharding::modulo && is_news("skew")) {
      warnings.push_back(
          fmt::format("one of {1} ranks holds {2} of the {3} rows of table '{0}'; tables.{0}.sharding = "
                      "\"hashed\" spreads them evenly",
                      spec.name, embeddings_.group().size(), figures.most_rows_of_a_rank, figures.rows));
    }
    if (figures.sketch_load > kFullSketch && is_news("sketch")) {
      warnings.push_back(
          fmt::format("the sketch of table '{0}' is {1:.0f}% full, and admits many ids early; raise "
                      "tables.{0}.sketch_bytes, or let it forget sooner with evict_after",
                      spec.name, 100 * figures.sketch_load));
    }
    if (spec.clock == TableSpec::Clock::data && table.clock_stood_for() >= kLongStandstill &&
        is_news("clock")) {
      warnings.push_back(
          fmt::format("the data clock of table '{}' has stood still for {} steps, in which no id has aged; "
                      "it needs data in order of time, and train.shuffle = false",
                      spec.name, table.clock_stood_for()));
    }
  }
  return warnings;
}

void TableMetrics::save(std::map<std::string, std::int64_t>& counters) const {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    for (const Event& event : kEvents) {
      if (const std::int64_t count = tables_[table].events.*event.count; count != 0) {
        counters[counter_name(embeddings_.all()[table], event)] = count;
      }
    }
  }
}

void TableMetrics::restore(const std::map<std::string, std::int64_t>& counters) {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    for (const Event& event : kEvents) {
      const auto saved = counters.find(counter_name(embeddings_.all()[table], event));
      tables_[table].events.*event.count = saved == counters.end() ? 0 : saved->second;
    }
  }
}

}  // namespace shoal
