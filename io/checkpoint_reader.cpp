// Reads only plain arrays that have checksums. The virtual datasets, which give zeros for a shard that they
// cannot open, and the HDF5 text are there for other programs.
#include <algorithm>
#include <limits>

#include "shoal/io/checkpoint.h"
#include "shoal/io/checkpoint_shard.h"

namespace shoal {
namespace checkpoint {
namespace {

constexpr Index kMostInt = std::numeric_limits<int>::max();

// A section, and where its rows are.
struct StoredSection {
  Section section;
  Index block_rows = 0;
  std::vector<PartSummary> parts;  // By rank.

  Index rows() const {
    Index total = 0;
    for (const PartSummary& part : parts) {
      total += part.rows;
    }
    return total;
  }

  PartReader open_part(const hdf5::File& shard, Index rank) const {
    return {shard, section, block_rows, parts[static_cast<std::size_t>(rank)]};
  }
};

Index attribute_within(const hdf5::File& file, const std::string& object, const std::string& name,
                       Index least, Index most = std::numeric_limits<Index>::max()) {
  const auto value = file.attribute<Index>(object, name);
  require(value >= least && value <= most, "{}: attribute '{}' of {} cannot be {}", file.name(), name, object,
          value);
  return value;
}

// Following `latest` once keeps every later read on the same step.
std::filesystem::path without_links(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::path resolved = std::filesystem::canonical(folder, error);
  require(!error, "{}: cannot open the checkpoint: {}", folder.string(), error.message());
  return resolved;
}

Index read_version(const hdf5::File& file) {
  const Index version = attribute_within(file, "/", "format_version", 1);
  if (version > kNewestVersion) {
    throw NewerFormat(
        fmt::format("{}: format_version is {}, and this Shoal reads up to {}: use a newer Shoal", file.name(),
                    version, kNewestVersion));
  }
  return version;
}

template <class T>
std::map<std::string, T> read_attributes(const hdf5::File& file, const std::string& group) {
  std::map<std::string, T> values;
  for (const std::string& name : file.attribute_names(group)) {
    values[name] = file.attribute<T>(group, name);
  }
  return values;
}

RunState read_run_state(const hdf5::File& manifest) {
  const Index job_bytes = manifest.open_dataset("/run/job", hdf5::Type::u8).rows();
  const std::vector<char> job = read_checked<char>(manifest, "/run/job", {job_bytes});
  return {.step = attribute_within(manifest, "/", "step", 0),
          .job = std::string(job.begin(), job.end()),
          .counters = read_attributes<std::int64_t>(manifest, "/run/counters"),
          .sums = read_attributes<double>(manifest, "/run/sums")};
}

DenseRecord read_dense(const hdf5::File& manifest, const std::string& name) {
  DenseRecord record{.name = name, .shape = manifest.open_dataset(dense_path(name), hdf5::Type::f32).shape()};
  record.values = read_checked<float>(manifest, dense_path(name), record.shape);
  for (const std::string& state : manifest.children(dense_state_path(name))) {
    record.state[state] = read_checked<float>(manifest, dense_state_path(name) + "/" + state, record.shape);
  }
  return record;
}

TableSchema read_schema(const hdf5::File& manifest, Index version, const std::string& table) {
  const std::string index = index_path(table);
  TableSchema schema{.name = table,
                     .dim = attribute_within(manifest, index, "dim", 1),
                     .has_names = attribute_within(manifest, index, "has_names", 0, 1) == 1};
  if (version >= kCountFilterVersion) {
    schema.has_waiting = attribute_within(manifest, index, "has_waiting", 0, 1) == 1;
    schema.sketch_words = attribute_within(manifest, index, "sketch_words", 0);
  }
  for (const std::string& state : manifest.attribute_names(index + "/state")) {
    schema.state.push_back({state, attribute_within(manifest, index + "/state", state, 1)});
  }
  return schema;
}

StoredSection read_section(const hdf5::File& manifest, const Section& section, Index ranks) {
  const std::string& path = section.index;
  const auto rows = read_checked<Index>(manifest, path + "/rows", {ranks});
  const auto fingerprints = read_checked<std::uint64_t>(manifest, path + "/fingerprints", {ranks});
  StoredSection stored{.section = section, .block_rows = attribute_within(manifest, path, "block_rows", 1)};
  for (std::size_t rank = 0; rank < rows.size(); ++rank) {
    require(rows[rank] >= 0, "{}: {}/rows cannot hold {}", manifest.name(), path, rows[rank]);
    stored.parts.push_back({rows[rank], fingerprints[rank]});
  }
  return stored;
}

std::vector<StoredSection> read_sections(const hdf5::File& manifest, const TableSchema& schema, Index ranks) {
  std::vector<StoredSection> sections;
  for (const Section& section : sections_of(schema)) {
    const StoredSection& stored = sections.emplace_back(read_section(manifest, section, ranks));
    if (section.kind == Section::Kind::sketch) {
      require(stored.parts.front().rows == schema.sketch_words && stored.rows() == schema.sketch_words,
              "{}: the sketch of table '{}' must be {} words, all in the first shard", manifest.name(),
              schema.name, schema.sketch_words);
    }
  }
  return sections;
}

}  // namespace
}  // namespace checkpoint

using Kind = checkpoint::Section::Kind;

struct CheckpointReader::Contents {
  explicit Contents(const std::filesystem::path& step_folder)
      : folder(checkpoint::without_links(step_folder)),
        manifest(hdf5::File::open(folder / checkpoint::kManifestName)),
        version(checkpoint::read_version(manifest)),
        ranks(checkpoint::attribute_within(manifest, "/", "ranks", 1, checkpoint::kMostInt)),
        state(checkpoint::read_run_state(manifest)) {
    for (const std::string& table : manifest.children("/index/tables")) {
      schemas.push_back(checkpoint::read_schema(manifest, version, table));
      sections[table] = checkpoint::read_sections(manifest, schemas.back(), ranks);
    }
  }

  // Shards are open one at a time, since there may be more of them than a process may have files.
  hdf5::File open_shard(Index rank) const {
    hdf5::File shard = hdf5::File::open(folder / checkpoint::shard_name(state.step, rank));
    const auto expect = [&](const std::string& name, Index expected) {
      const auto found = shard.attribute<Index>("/", name);
      require(found == expected, "{}: the shard does not belong here: its '{}' is {}, not {}", shard.name(),
              name, found, expected);
    };
    expect("format_version", version);
    expect("step", state.step);
    expect("ranks", ranks);
    expect("rank", rank);
    return shard;
  }

  // Null if the table has no such section.
  const checkpoint::StoredSection* find(const std::string& table, Kind kind) const {
    const auto found = sections.find(table);
    require(found != sections.end(), "{}: there is no table '{}'", manifest.name(), table);
    for (const checkpoint::StoredSection& stored : found->second) {
      if (stored.section.kind == kind) {
        return &stored;
      }
    }
    return nullptr;
  }

  Index rows(const std::string& table, Kind kind) const {
    const checkpoint::StoredSection* stored = find(table, kind);
    return stored == nullptr ? 0 : stored->rows();
  }

  // Leaves out the parts that are empty.
  void for_each_part(const std::string& table, Kind kind,
                     const std::function<void(const checkpoint::PartReader&)>& visit) const {
    const checkpoint::StoredSection* stored = find(table, kind);
    if (stored == nullptr) {
      return;
    }
    for (Index rank = 0; rank < ranks; ++rank) {
      if (stored->parts[static_cast<std::size_t>(rank)].rows > 0) {
        const hdf5::File shard = open_shard(rank);
        visit(stored->open_part(shard, rank));
      }
    }
  }

  std::filesystem::path folder;
  hdf5::File manifest;
  Index version;
  Index ranks;
  RunState state;
  std::vector<TableSchema> schemas;
  std::map<std::string, std::vector<checkpoint::StoredSection>> sections;  // By table.
};

CheckpointReader::CheckpointReader(const std::filesystem::path& step_folder)
    : contents_(std::make_unique<Contents>(step_folder)) {
  // Refuses a checkpoint that is not whole before any of it is loaded.
  for (Index rank = 0; rank < contents_->ranks; ++rank) {
    const hdf5::File shard = contents_->open_shard(rank);
    for (const auto& [table, sections] : contents_->sections) {
      for (const checkpoint::StoredSection& stored : sections) {
        stored.open_part(shard, rank);
      }
    }
  }
}

CheckpointReader::~CheckpointReader() = default;

Index CheckpointReader::format_version() const {
  return contents_->version;
}

int CheckpointReader::saved_ranks() const {
  return static_cast<int>(contents_->ranks);
}

const RunState& CheckpointReader::state() const {
  return contents_->state;
}

std::vector<DenseRecord> CheckpointReader::dense() const {
  std::vector<DenseRecord> records;
  for (const std::string& name : contents_->manifest.children("/dense")) {
    records.push_back(checkpoint::read_dense(contents_->manifest, name));
  }
  return records;
}

std::optional<DenseRecord> CheckpointReader::dense(const std::string& name) const {
  if (!contents_->manifest.has(checkpoint::dense_path(name))) {
    return {};
  }
  return checkpoint::read_dense(contents_->manifest, name);
}

const std::vector<TableSchema>& CheckpointReader::tables() const {
  return contents_->schemas;
}

Index CheckpointReader::rows(const std::string& table) const {
  return contents_->rows(table, Kind::rows);
}

Index CheckpointReader::waiting(const std::string& table) const {
  return contents_->rows(table, Kind::waiting);
}

void CheckpointReader::read_rows(const std::string& table, const std::function<bool(Id)>& wanted,
                                 const std::function<void(const TableRows&)>& take) const {
  contents_->for_each_part(table, Kind::rows,
                           [&](const checkpoint::PartReader& part) { part.read_rows(wanted, take); });
}

void CheckpointReader::read_waiting(const std::string& table, const std::function<bool(Id)>& wanted,
                                    const std::function<void(const WaitingIds&)>& take) const {
  contents_->for_each_part(table, Kind::waiting,
                           [&](const checkpoint::PartReader& part) { part.read_waiting(wanted, take); });
}

void CheckpointReader::read_sketch(
    const std::string& table, const std::function<void(Index, std::span<const std::uint32_t>)>& take) const {
  contents_->for_each_part(table, Kind::sketch,
                           [&](const checkpoint::PartReader& part) { part.read_sketch(take); });
}

void CheckpointReader::verify() const {
  for (const std::string& name : contents_->manifest.children("/dense")) {
    checkpoint::read_dense(contents_->manifest, name);
  }
  for (const TableSchema& schema : tables()) {
    read_rows(schema.name, [](Id) { return true; }, [](const TableRows&) {});
    read_waiting(schema.name, [](Id) { return true; }, [](const WaitingIds&) {});
    read_sketch(schema.name, [](Index, std::span<const std::uint32_t>) {});
  }
}

}  // namespace shoal
