// Reads only plain arrays that have checksums. The virtual datasets, which give zeros for a shard that they
// cannot open, and the HDF5 text are there for other programs.
#include "shoal/io/checkpoint_step.h"

#include <limits>

namespace shoal::checkpoint {
namespace {

constexpr Index kMostInt = std::numeric_limits<int>::max();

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
  if (!error) {
    return resolved;
  }
  const std::string message =
      fmt::format("{}: cannot open the checkpoint: {}", folder.string(), error.message());
  if (error == std::errc::no_such_file_or_directory) {
    throw InputError(message);
  }
  throw hdf5::Unreadable(message);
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

RunState run_state_of(const hdf5::File& manifest) {
  const Index job_bytes = manifest.open_dataset("/run/job", hdf5::Type::u8).rows();
  const std::vector<char> job = read_checked<char>(manifest, "/run/job", {job_bytes});
  return {.step = attribute_within(manifest, "/", "step", 0),
          .job = std::string(job.begin(), job.end()),
          .counters = read_attributes<std::int64_t>(manifest, "/run/counters"),
          .sums = read_attributes<double>(manifest, "/run/sums")};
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

}  // namespace

Index StoredSection::rows() const {
  Index total = 0;
  for (const PartSummary& part : parts) {
    total += part.rows;
  }
  return total;
}

Index StoredSection::blocks(Index rank) const {
  const Index count = parts[static_cast<std::size_t>(rank)].rows;
  return count == 0 ? 0 : (count - 1) / block_rows + 1;
}

PartReader StoredSection::open_part(const hdf5::File& shard, Index rank) const {
  return {shard, section, block_rows, parts[static_cast<std::size_t>(rank)]};
}

StoredStep::StoredStep(const std::filesystem::path& step_folder)
    : folder_(without_links(step_folder)),
      manifest_(hdf5::File::open(folder_ / kManifestName)),
      version_(read_version(manifest_)),
      ranks_(attribute_within(manifest_, "/", "ranks", 1, kMostInt)),
      state_(run_state_of(manifest_)) {
  if (version_ >= kIncrementVersion && manifest_.has(kBasePath)) {
    base_ = {attribute_within(manifest_, kBasePath, "step", 0, state_.step - 1),
             manifest_.attribute<std::uint64_t>(kBasePath, "fingerprint")};
    fingerprint_ = base_->fingerprint;
  }
  for (const std::string& table : manifest_.children("/index/tables")) {
    read_sections(schemas_.emplace_back(read_schema(manifest_, version_, table)));
  }
}

void StoredStep::read_sections(const TableSchema& schema) {
  for (const Section& section : sections_of(schema, base_.has_value())) {
    StoredSection& stored = sections_[schema.name].emplace_back(read_section(manifest_, section, ranks_));
    fingerprint_ += fingerprint_of(section, stored.parts);
    const bool has_ids = section.kind == Section::Kind::rows || section.kind == Section::Kind::waiting;
    stored.remaining =
        base_ && has_ids ? attribute_within(manifest_, section.index, "remaining", 0) : stored.rows();
    if (section.kind == Section::Kind::sketch) {
      require(stored.parts.front().rows == schema.sketch_words && stored.rows() == schema.sketch_words,
              "{}: the sketch of table '{}' must be {} words, all in the first shard", manifest_.name(),
              schema.name, schema.sketch_words);
    }
  }
}

const StoredSection* StoredStep::find(const std::string& table, Section::Kind kind) const {
  const auto found = sections_.find(table);
  require(found != sections_.end(), "{}: there is no table '{}'", manifest_.name(), table);
  for (const StoredSection& stored : found->second) {
    if (stored.section.kind == kind) {
      return &stored;
    }
  }
  return nullptr;
}

hdf5::File StoredStep::open_shard(Index rank) const {
  hdf5::File shard = hdf5::File::open(folder_ / shard_name(state_.step, rank));
  const auto expect = [&](const std::string& name, Index expected) {
    const auto found = shard.attribute<Index>("/", name);
    require(found == expected, "{}: the shard does not belong here: its '{}' is {}, not {}", shard.name(),
            name, found, expected);
  };
  expect("format_version", version_);
  expect("step", state_.step);
  expect("ranks", ranks_);
  expect("rank", rank);
  return shard;
}

void StoredStep::check_shards(Index first, Index stride) const {
  for (Index rank = first; rank < ranks_; rank += stride) {
    const hdf5::File shard = open_shard(rank);
    for (const auto& [table, sections] : sections_) {
      for (const StoredSection& stored : sections) {
        stored.open_part(shard, rank);
      }
    }
  }
}

std::vector<std::string> StoredStep::dense_names() const {
  return manifest_.children("/dense");
}

std::optional<DenseRecord> StoredStep::dense(const std::string& name) const {
  if (!manifest_.has(dense_path(name))) {
    return {};
  }
  DenseRecord record{.name = name,
                     .shape = manifest_.open_dataset(dense_path(name), hdf5::Type::f32).shape()};
  record.values = read_checked<float>(manifest_, dense_path(name), record.shape);
  for (const std::string& state : manifest_.children(dense_state_path(name))) {
    record.state[state] = read_checked<float>(manifest_, dense_state_path(name) + "/" + state, record.shape);
  }
  return record;
}

}  // namespace shoal::checkpoint
