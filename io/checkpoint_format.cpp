#include "shoal/io/checkpoint_format.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "shoal/framework/shape.h"

namespace shoal::checkpoint {
namespace {

std::vector<Column> id_columns(const std::string& group) {
  return {{group + "/ids", hdf5::Type::i64, {}},
          {group + "/counts", hdf5::Type::i64, {}},
          {group + "/last_seen", hdf5::Type::i64, {}}};
}

std::vector<Column> row_columns(const TableSchema& schema) {
  const std::string table = "/tables/" + schema.name;
  std::vector<Column> columns = id_columns(table);
  columns.push_back({table + "/weights", hdf5::Type::f32, {schema.dim}});
  for (const TableSchema::State& state : schema.state) {
    columns.push_back({fmt::format("/optimizer{}/{}", table, state.name), hdf5::Type::f32, {state.width}});
  }
  return columns;
}

}  // namespace

std::string shard_name(Index step, Index rank) {
  return fmt::format("step-{}-rank-{}.h5", step, rank);
}

hdf5::Shape Column::shape(Index rows) const {
  return row_shape.empty() ? hdf5::Shape{rows} : hdf5::Shape{rows, width()};
}

std::vector<Section> sections_of(const TableSchema& schema, bool is_increment) {
  const std::string& name = schema.name;
  const std::string index = index_path(name);
  std::vector<Section> sections{{Section::Kind::rows, name, index, row_columns(schema), schema.has_names}};
  if (schema.has_waiting) {
    sections.push_back({Section::Kind::waiting, name, index + "/waiting", id_columns("/waiting/" + name)});
  }
  if (schema.sketch_words > 0) {
    const Column words{"/sketches/" + name, hdf5::Type::u32, {}};
    sections.push_back({Section::Kind::sketch, name, index + "/sketch", {words}});
  }
  const auto add_removed = [&](Section::Kind kind, std::string_view what) {
    const Column ids{fmt::format("/removed/{}/{}", name, what), hdf5::Type::i64, {}};
    sections.push_back({kind, name, fmt::format("{}/removed_{}", index, what), {ids}});
  };
  if (is_increment) {
    add_removed(Section::Kind::removed_rows, "rows");
  }
  if (is_increment && schema.has_waiting) {
    add_removed(Section::Kind::removed_waiting, "waiting");
  }
  return sections;
}

std::uint64_t fingerprint_of(const Section& section, std::span<const PartSummary> parts) {
  return XXH3_64bits_withSeed(parts.data(), parts.size_bytes(), checksum(section.index));
}

std::uint64_t checksum_bytes(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

Index first_not_finite(std::span<const float> values) {
  // A loop with no early exit vectorises, and nearly always finds nothing.
  unsigned found = 0;
  for (const float value : values) {
    found |= std::isfinite(value) ? 0U : 1U;
  }
  if (found == 0) {
    return -1;
  }
  const auto finite = [](float value) {
    return std::isfinite(value);
  };
  return std::find_if_not(values.begin(), values.end(), finite) - values.begin();
}

hdf5::Dataset open_stored(const hdf5::File& file, const std::string& path, hdf5::Type type) {
  hdf5::Dataset dataset = file.open_dataset(path, type);
  const hdf5::Shape& shape = dataset.shape();
  const Index elements = element_count(shape);
  require(elements <= file.bytes(), "{}: {} has shape {}, more than the file can hold", file.name(), path,
          shape);
  return dataset;
}

hdf5::Dataset open_shaped(const hdf5::File& file, const std::string& path, hdf5::Type type,
                          const hdf5::Shape& shape) {
  hdf5::Dataset dataset = open_stored(file, path, type);
  require(dataset.shape() == shape, "{}: {} has shape {}, but the rest of the checkpoint needs {}",
          file.name(), path, dataset.shape(), shape);
  return dataset;
}

}  // namespace shoal::checkpoint
