#include "shoal/io/checkpoint_writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "shoal/comm/lists.h"
#include "shoal/framework/activity.h"
#include "shoal/framework/shape.h"
#include "shoal/io/checkpoint_folder.h"
#include "shoal/io/checkpoint_step.h"
#include "shoal/io/valid_utf8.h"

namespace shoal {
namespace checkpoint {
namespace {

namespace fs = std::filesystem;

void require_storable(std::string_view kind, const std::string& name) {
  const std::string text = to_valid_utf8(name);
  require(!name.empty() && name != "." && name.find('/') == std::string::npos && name == text,
          "{} '{}' cannot be saved: a name must be UTF-8 with no '/', and neither empty nor '.'", kind, text);
}

void check_table(const TableShard& table) {
  const TableSchema& schema = table.schema;
  require_storable("table", schema.name);
  ensure(schema.dim > 0 && table.rows >= 0, "table '{}' has {} rows of width {}", schema.name, table.rows,
         schema.dim);
  ensure(table.waiting == 0 || (table.waiting > 0 && schema.has_waiting),
         "table '{}' cannot have {} waiting ids", schema.name, table.waiting);
  ensure(schema.sketch_words >= 0, "table '{}' has a sketch of {} words", schema.name, schema.sketch_words);
  std::string_view previous;
  for (const TableSchema::State& state : schema.state) {
    require_storable("optimizer state", state.name);
    ensure(state.width > 0 && state.name > previous,
           "optimizer state '{}' of table '{}' has no width or is out of order", state.name, schema.name);
    previous = state.name;
  }
}

// What all ranks must agree on.
std::string describe(const std::vector<TableShard>& tables) {
  std::vector<std::string> descriptions;
  for (const TableShard& table : tables) {
    const TableSchema& schema = table.schema;
    std::string text =
        fmt::format("{}: dim {}{}", schema.name, schema.dim, schema.has_names ? ", names" : "");
    for (const TableSchema::State& state : schema.state) {
      text += fmt::format(", {} {}", state.name, state.width);
    }
    if (schema.has_waiting) {
      text += ", waiting ids";
    }
    if (schema.sketch_words != 0) {
      text += fmt::format(", sketch of {}", schema.sketch_words);
    }
    descriptions.push_back(text);
  }
  return fmt::format("[{}]", fmt::join(descriptions, "; "));
}

// The lowest version that can hold the tables, so that older releases read all that they can resume from.
Index version_for(const CheckpointContents& contents) {
  if (contents.base) {
    return kIncrementVersion;
  }
  const auto has_count_filter = [](const TableShard& table) {
    return table.schema.has_waiting || table.schema.sketch_words > 0;
  };
  return std::ranges::any_of(contents.tables, has_count_filter) ? kCountFilterVersion : kFirstVersion;
}

hdf5::File create_stamped(const fs::path& path, Index version, Index step, Index ranks) {
  hdf5::File file = hdf5::File::create(path);
  file.set_attribute("/", "format_version", version);
  file.set_attribute("/", "step", step);
  file.set_attribute("/", "ranks", ranks);
  return file;
}

void write_run_state(hdf5::File& manifest, const RunState& state) {
  manifest.set_text_attribute("/", "job", state.job);
  write_checked(manifest, "/run/job", {count_of(state.job)}, state.job);
  manifest.create_group("/run/counters");
  for (const auto& [name, value] : state.counters) {
    manifest.set_attribute("/run/counters", name, value);
  }
  manifest.create_group("/run/sums");
  for (const auto& [name, value] : state.sums) {
    ensure(std::isfinite(value), "no checkpoint was saved: the sum '{}' is not finite", name);
    manifest.set_attribute("/run/sums", name, value);
  }
}

void write_dense(hdf5::File& manifest, const DenseRecord& record) {
  const hdf5::Shape& shape = record.shape;
  const Index elements = element_count(shape);
  const auto write = [&](const std::string& path, const std::vector<float>& values) {
    ensure(count_of(values) == elements, "{} has {} values for shape {}", path, values.size(), shape);
    ensure(first_not_finite(values) < 0, "no checkpoint was saved: {} is not finite", path);
    write_checked(manifest, path, shape, values);
  };
  require_storable("parameter", record.name);
  write(dense_path(record.name), record.values);
  manifest.create_group(dense_state_path(record.name));
  for (const auto& [name, values] : record.state) {
    require_storable("optimizer state", name);
    write(dense_state_path(record.name) + "/" + name, values);
  }
}

void write_schema(hdf5::File& manifest, Index version, const TableSchema& schema) {
  const std::string index = index_path(schema.name);
  manifest.create_group(index + "/state");
  manifest.set_attribute(index, "dim", schema.dim);
  manifest.set_attribute(index, "has_names", Index{schema.has_names ? 1 : 0});
  if (version >= kCountFilterVersion) {
    manifest.set_attribute(index, "has_waiting", Index{schema.has_waiting ? 1 : 0});
    manifest.set_attribute(index, "sketch_words", schema.sketch_words);
  }
  for (const TableSchema::State& state : schema.state) {
    manifest.set_attribute(index + "/state", state.name, state.width);
  }
}

// `parts` has an entry for each rank.
void write_section(hdf5::File& manifest, Index step, const Section& section,
                   const std::vector<PartSummary>& parts, bool has_views) {
  std::vector<Index> rows;
  std::vector<std::uint64_t> fingerprints;
  std::vector<hdf5::File::Part> sources;
  for (const PartSummary& part : parts) {
    rows.push_back(part.rows);
    fingerprints.push_back(part.fingerprint);
    sources.push_back({shard_name(step, count_of(sources)), part.rows});
  }

  manifest.create_group(section.index);
  manifest.set_attribute(section.index, "block_rows", block_rows_for(section));
  write_checked(manifest, section.index + "/rows", {count_of(parts)}, rows);
  write_checked(manifest, section.index + "/fingerprints", {count_of(parts)}, fingerprints);

  if (!has_views) {
    return;
  }
  for (const Column& column : section.columns) {
    manifest.create_concatenation(column.path, column.type, column.row_shape, sources);
  }
  if (section.has_names) {
    manifest.create_concatenation(names_path(section.table), hdf5::Type::text, {}, sources);
  }
}

// Finds, while the last checkpoint is still the latest, a shard that went to a disk which rank 0 cannot see.
void ensure_readable(const fs::path& draft) {
  try {
    StoredStep(draft).check_shards();
  } catch (const InputError& error) {
    fail("the new checkpoint cannot be read back; do all ranks share its folder? {}", error.what());
  }
}

}  // namespace

Writer::Writer(Communicator& group, fs::path folder, CheckpointContents contents)
    : group_(group),
      rank_(group.rank()),
      ranks_(group.size()),
      folder_(std::move(folder)),
      contents_(std::move(contents)) {
  Index& step = contents_.state.step;
  group.broadcast(&step, sizeof(step), 0);
  const std::vector<TableShard>& tables = contents_.tables;
  std::string leaders_tables = describe(tables);
  broadcast(group, leaders_tables, 0);
  collectively(group, [&] {
    ensure(step >= 0 && (!contents_.base || contents_.base->step < step), "step {} cannot be saved", step);
    ensure(describe(tables) == leaders_tables, "tables {} differ from those of rank 0, {}", describe(tables),
           leaders_tables);
    for (const TableShard& table : tables) {
      check_table(table);
    }
    if (rank_ == 0) {
      begin_draft(folder_, step);
    }
  });
}

void Writer::for_each_section(const std::function<void(const TableShard&, const Section&)>& visit) const {
  for (const TableShard& table : contents_.tables) {
    for (const Section& section : sections_of(table.schema, contents_.base.has_value())) {
      visit(table, section);
    }
  }
}

void Writer::write_shard() {
  hdf5::File shard = create_stamped(draft_folder(folder_, step()) / shard_name(step(), rank_),
                                    version_for(contents_), step(), ranks_);
  shard.set_attribute("/", "rank", Index{rank_});
  for_each_section([&](const TableShard& table, const Section& section) {
    const Removals& removals =
        section.kind == Section::Kind::rows ? table.removed_rows : table.removed_waiting;
    reports_.push_back({write_part(shard, rank_, section, table), removals.remaining});
  });
  shard.commit();
}

CheckpointId Writer::gather() {
  const std::vector<Report> all = gather_lists(group_, reports_);
  CheckpointId id{step(), contents_.base ? contents_.base->fingerprint : 0};
  for_each_section([&](const TableShard& /*table*/, const Section& section) {
    const std::size_t number = sections_.size();
    Gathered& gathered = sections_.emplace_back();
    for (std::size_t place = number; place < all.size(); place += reports_.size()) {
      gathered.parts.push_back(all[place].part);
      gathered.remaining += all[place].remaining;
    }
    id.fingerprint += fingerprint_of(section, gathered.parts);
  });
  return id;
}

void Writer::write_manifest() const {
  const fs::path draft = draft_folder(folder_, step());
  const Index version = version_for(contents_);
  const std::optional<CheckpointId>& base = contents_.base;
  hdf5::File manifest = create_stamped(draft / kManifestName, version, step(), ranks_);
  manifest.create_group("/dense");
  // An increment has no views, so that no other program takes a part of a table for the whole.
  manifest.create_group(base ? kBasePath : "/tables");
  manifest.create_group("/index/tables");
  if (base) {
    manifest.set_attribute(kBasePath, "step", base->step);
    manifest.set_attribute(kBasePath, "fingerprint", base->fingerprint);
  }
  write_run_state(manifest, contents_.state);
  for (const DenseRecord& record : contents_.dense) {
    write_dense(manifest, record);
    note_disk_progress();
  }
  auto gathered = sections_.begin();
  for_each_section([&](const TableShard& table, const Section& section) {
    if (section.kind == Section::Kind::rows) {
      write_schema(manifest, version, table.schema);
    }
    write_section(manifest, step(), section, gathered->parts, !base);
    if (base && (section.kind == Section::Kind::rows || section.kind == Section::Kind::waiting)) {
      manifest.set_attribute(section.index, "remaining", gathered->remaining);
    }
    ++gathered;
  });
  manifest.commit();
  ensure_readable(draft);
}

}  // namespace checkpoint

}  // namespace shoal
