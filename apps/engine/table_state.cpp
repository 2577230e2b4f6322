#include "shoal/engine/table_state.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"
#include "shoal/io/vector_file.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

// Among a checkpoint's counters, after "tables.NAME.".
constexpr const char* kNow = "now";
constexpr const char* kSketchBits = "sketch_cell_bits";
constexpr const char* kSketchGenerations = "sketch_generations";
constexpr const char* kSketchClosedAt = "sketch_closed_at";

std::string counter_name(const Table& table, const char* name) {
  return fmt::format("tables.{}.{}", table.spec().name, name);
}

std::optional<std::int64_t> saved_counter(const CheckpointLoader& checkpoint, const Table& table,
                                          const char* name) {
  const auto found = checkpoint.state().counters.find(counter_name(table, name));
  return found == checkpoint.state().counters.end() ? std::nullopt : std::optional(found->second);
}

std::vector<TableSchema::State> states_of(const TableSpec& spec) {
  std::vector<TableSchema::State> states;
  for (const std::string& name : spec.state_names()) {
    states.push_back({name, spec.rule.state_width(spec.dim)});
  }
  return states;
}

void save_clocks(Table& table, RunState& state) {
  const auto save = [&](const char* name, std::optional<std::int64_t> value) {
    if (value) {
      state.counters[counter_name(table, name)] = *value;
    }
  };
  if (table.spec().clock != TableSpec::Clock::step) {
    save(kNow, table.now());
  }
  if (CountSketch* sketch = table.sketch()) {
    save(kSketchBits, sketch->view().cell_bits);
    save(kSketchGenerations, sketch->generations());
    save(kSketchClosedAt, sketch->closed_at());
  }
}

// Whether the saved sketch has this one's layout.
bool load_sketch(const CheckpointLoader& checkpoint, const TableSchema& saved, Table& table) {
  CountSketch* sketch = table.sketch();
  if (sketch == nullptr || saved.sketch_words != sketch->words().size() ||
      saved_counter(checkpoint, table, kSketchBits) != sketch->view().cell_bits ||
      saved_counter(checkpoint, table, kSketchGenerations) != sketch->generations()) {
    return false;
  }
  checkpoint.read_sketch(saved.name, [&](Index first, std::span<const std::uint32_t> words) {
    upload(table.device(), sketch->words().data() + first, words);
  });
  sketch->closed_at() = saved_counter(checkpoint, table, kSketchClosedAt);
  return true;
}

// Whether the table counts exactly. One that is closed has a row for every id already.
bool load_waiting(const CheckpointLoader& checkpoint, Lookup& lookup) {
  Table& table = lookup.table();
  if (table.sketch() != nullptr || table.is_closed()) {
    return false;
  }
  table.keep_counters();
  checkpoint.read_waiting(table.spec().name, owner_in(lookup, checkpoint.ranks().size()),
                          [&](const WaitingIds& waiting) {
                            write_waiting(table, {waiting.ids, {}, {}, waiting.counts, waiting.last_seen});
                          });
  return true;
}

std::string names_of(const std::vector<TableSchema::State>& states) {
  std::vector<std::string> names;
  names.reserve(states.size());
  for (const TableSchema::State& state : states) {
    names.push_back(state.name);
  }
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, " and "));
}

// The map would give an id that comes twice in one piece two rows.
std::optional<Id> first_repeat(std::vector<Id> ids) {
  std::sort(ids.begin(), ids.end());
  const auto repeat = std::adjacent_find(ids.begin(), ids.end());
  return repeat == ids.end() ? std::nullopt : std::optional(*repeat);
}

void add_vectors(Lookup& lookup, std::span<const Id> ids, std::span<const float> weights) {
  check_interruption();
  const TableSpec& spec = lookup.table().spec();
  HostRows mine;
  for (Index i = 0; i < count_of(ids); ++i) {
    if (lookup.owns(ids[i])) {
      mine.ids.push_back(ids[i]);
      const std::span<const float> row = weights.subspan(i * spec.dim, spec.dim);
      mine.weights.insert(mine.weights.end(), row.begin(), row.end());
    }
  }
  std::optional<Id> repeat = first_repeat(mine.ids);
  if (!repeat) {
    const std::vector<Id> known = write_rows(lookup.table(), mine.view());
    repeat = known.empty() ? std::nullopt : std::optional(known.front());
  }
  require(!repeat, "{}: id {} has more than one vector (an id that is text is shown as its hash)",
          spec.start_from, repeat.value_or(0));
}

TableSchema schema_of(const Table& table, const Spellings& spellings) {
  const TableSpec& spec = table.spec();
  return {.name = spec.name,
          .dim = spec.dim,
          .state = states_of(spec),
          .has_names = spellings.exist(),
          .has_waiting = table.waiting() != nullptr,
          .sketch_words = table.sketch() != nullptr ? table.sketch()->words().size() : 0};
}

// From a copy if training goes on meanwhile.
std::function<std::vector<std::uint32_t>(Index, Index)> sketch_reader(Table& table, Snapshot& snapshot) {
  const Array<std::uint32_t>& words = table.sketch()->words();
  if (!snapshot.lets_training_go_on()) {
    return [&words, &snapshot](Index first, Index count) {
      return download(snapshot.readers_device(), words.data() + first, count);
    };
  }
  const auto copy = std::make_shared<const std::vector<std::uint32_t>>(words.to_host());
  return [copy](Index first, Index count) {
    return std::vector(copy->begin() + first, copy->begin() + first + count);
  };
}

}  // namespace

std::vector<TableShard> shards_of(Embeddings& embeddings, Snapshot& snapshot, bool changes_only,
                                  const Spellings& spellings, RunState& state) {
  std::vector<TableShard> shards;
  for (Snapshot::TableCensus& census : snapshot.take(changes_only)) {
    const Index number = count_of(shards);
    Table& table = embeddings.all()[number].table();
    save_clocks(table, state);
    TableShard& shard = shards.emplace_back();
    shard.schema = schema_of(table, spellings);
    shard.rows = census.rows.wanted;
    shard.removed_rows = {std::move(census.rows.removed), census.rows.all};
    shard.read = [number, &snapshot, &spellings](Index /*first*/, Index count) {
      HostRows rows = snapshot.next_rows(number, count);
      std::vector<std::string> names = spellings.of(rows.ids);
      return TableRows{std::move(rows.ids),    std::move(rows.weights),   std::move(rows.state),
                       std::move(rows.counts), std::move(rows.last_seen), std::move(names)};
    };
    shard.waiting = census.waiting.wanted;
    shard.removed_waiting = {std::move(census.waiting.removed), census.waiting.all};
    shard.read_waiting = [number, &snapshot](Index /*first*/, Index count) {
      HostRows waiting = snapshot.next_waiting(number, count);
      return WaitingIds{std::move(waiting.ids), std::move(waiting.counts), std::move(waiting.last_seen)};
    };
    if (table.sketch() != nullptr && embeddings.group().rank() == 0) {
      shard.read_sketch = sketch_reader(table, snapshot);
    }
  }
  return shards;
}

CheckpointLoader::Owner owner_in(const Lookup& lookup, int ranks) {
  const Sharding sharding = lookup.table().spec().sharding;
  if (sharding == Sharding::replicated) {
    return nullptr;
  }
  return [ranks, sharding](Id id) {
    return owner_of(id, ranks, sharding);
  };
}

std::optional<std::string> load_table(const CheckpointLoader& checkpoint, Lookup& lookup,
                                      Spellings* spellings) {
  Table& table = lookup.table();
  const TableSpec& spec = table.spec();
  const auto saved = std::ranges::find(checkpoint.tables(), spec.name, &TableSchema::name);
  require(saved != checkpoint.tables().end() && saved->dim == spec.dim,
          "the checkpoint has no table '{}' of width {}", spec.name, spec.dim);
  require(
      saved->state == states_of(spec),
      "table '{}': the checkpoint holds the state of another optimizer.type ({}, where this one keeps {})",
      spec.name, names_of(saved->state), names_of(states_of(spec)));
  const int sharers = spec.sharding == Sharding::replicated ? 1 : checkpoint.ranks().size();
  collectively(checkpoint.ranks(), [&] { expect_rows(table, checkpoint.rows(spec.name) / sharers); });
  checkpoint.read_rows(spec.name, owner_in(lookup, checkpoint.ranks().size()), [&](const TableRows& rows) {
    write_rows(table, {rows.ids, rows.weights, rows.state, rows.counts, rows.last_seen});
    if (spellings != nullptr) {
      spellings->inherit(rows);
    }
  });
  if (spellings == nullptr) {
    return {};
  }
  spellings->inherit(*saved);
  table.now() =
      spec.clock == TableSpec::Clock::step ? checkpoint.state().step : saved_counter(checkpoint, table, kNow);
  if ((checkpoint.waiting(spec.name) > 0 && !load_waiting(checkpoint, lookup)) ||
      (saved->sketch_words > 0 && !load_sketch(checkpoint, *saved, table))) {
    return fmt::format(
        "table '{}': its count filter is not laid out as in the checkpoint, so ids without a row are "
        "counted from zero again",
        spec.name);
  }
  return {};
}

void start_table(Lookup& lookup) {
  const TableSpec& spec = lookup.table().spec();
  if (spec.start_from.empty()) {
    return;
  }
  try {
    read_vectors(
        spec.start_from, spec.name, spec.dim,
        [&](std::span<const Id> ids, std::span<const float> weights) { add_vectors(lookup, ids, weights); });
  } catch (const InputError& error) {
    refuse("tables.{}.start_from: {}", spec.name, error.what());
  }
}

}  // namespace shoal
