#include "shoal/engine/table_state.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/framework/error.h"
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

std::optional<std::int64_t> saved_counter(const CheckpointReader& checkpoint, const Table& table,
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

std::vector<std::string> spellings_of(const std::vector<Id>& ids, const ItemNames& names) {
  std::vector<std::string> spellings;
  for (std::size_t i = 0; !names.empty() && i < ids.size(); ++i) {
    const auto name = names.find(ids[i]);
    spellings.push_back(name == names.end() ? std::to_string(ids[i]) : name->second);
  }
  return spellings;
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
bool load_sketch(const CheckpointReader& checkpoint, const TableSchema& saved, Table& table) {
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
bool load_waiting(const CheckpointReader& checkpoint, Lookup& lookup) {
  Table& table = lookup.table();
  if (table.sketch() != nullptr || table.is_closed()) {
    return false;
  }
  table.keep_counters();
  checkpoint.read_waiting(
      table.spec().name, [&](Id id) { return lookup.owns(id); },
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
    const std::vector<Id> known = write_rows(lookup.table(), mine);
    repeat = known.empty() ? std::nullopt : std::optional(known.front());
  }
  require(!repeat, "{}: id {} has more than one vector (an id that is text is shown as its hash)",
          spec.start_from, repeat.value_or(0));
}

}  // namespace

TableShard shard_of(const Lookup& lookup, const ItemNames& names, RunState& state) {
  Table& table = lookup.table();
  save_clocks(table, state);
  const auto reader = std::make_shared<TableReader>(table);
  TableShard shard;
  shard.schema = {table.spec().name,          table.spec().dim,
                  states_of(table.spec()),    !names.empty(),
                  table.waiting() != nullptr, table.sketch() != nullptr ? table.sketch()->words().size() : 0};
  shard.rows = lookup.is_original() ? reader->rows() : 0;
  shard.read = [reader, &names](Index /*first*/, Index count) {
    HostRows rows = reader->next_rows(count);
    std::vector<std::string> spellings = spellings_of(rows.ids, names);
    return TableRows{std::move(rows.ids),    std::move(rows.weights),   std::move(rows.state),
                     std::move(rows.counts), std::move(rows.last_seen), std::move(spellings)};
  };
  shard.waiting = lookup.is_original() ? reader->waiting() : 0;
  shard.read_waiting = [reader](Index /*first*/, Index count) {
    HostRows waiting = reader->next_waiting(count);
    return WaitingIds{std::move(waiting.ids), std::move(waiting.counts), std::move(waiting.last_seen)};
  };
  shard.read_sketch = [&table](Index first, Index count) {
    return download(table.device(), table.sketch()->words().data() + first, count);
  };
  return shard;
}

std::optional<std::string> load_table(const CheckpointReader& checkpoint, Lookup& lookup, bool for_training) {
  Table& table = lookup.table();
  const TableSpec& spec = table.spec();
  const auto saved = std::ranges::find(checkpoint.tables(), spec.name, &TableSchema::name);
  require(saved != checkpoint.tables().end() && saved->dim == spec.dim,
          "the checkpoint has no table '{}' of width {}", spec.name, spec.dim);
  require(
      saved->state == states_of(spec),
      "table '{}': the checkpoint holds the state of another optimizer.type ({}, where this one keeps {})",
      spec.name, names_of(saved->state), names_of(states_of(spec)));
  checkpoint.read_rows(
      spec.name, [&](Id id) { return lookup.owns(id); },
      [&](const TableRows& rows) {
        write_rows(table, {rows.ids, rows.weights, rows.state, rows.counts, rows.last_seen});
      });
  if (!for_training) {
    return {};
  }
  table.now() = saved_counter(checkpoint, table, kNow);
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
