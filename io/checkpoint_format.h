// The names and checksums that the writer and the reader of checkpoints agree on. Files that exist depend
// on every one of them: see "Versions" in docs/checkpoints.md before changing any.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/hdf5_file.h"

namespace shoal::checkpoint {

inline constexpr Index kFirstVersion = 1;
inline constexpr Index kCountFilterVersion = 2;
inline constexpr Index kIncrementVersion = 3;
inline constexpr Index kNewestVersion = kIncrementVersion;
inline constexpr const char* kManifestName = "checkpoint.h5";
inline constexpr const char* kBasePath = "/index/base";

// The checkpoint may well be whole, but this program is too old to tell.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

std::string shard_name(Index step, Index rank);

inline std::string dense_path(const std::string& name) {
  return "/dense/" + name;
}
inline std::string dense_state_path(const std::string& name) {
  return "/optimizer/dense/" + name;
}
inline std::string names_path(const std::string& table) {
  return "/tables/" + table + "/names";
}
inline std::string index_path(const std::string& table) {
  return "/index/tables/" + table;
}

// An array of numbers with an entry for each id, or each word of a sketch. Its path is the same in the shards
// and in the manifest.
struct Column {
  std::string path;
  hdf5::Type type;
  hdf5::Shape row_shape;

  Index width() const { return row_shape.empty() ? 1 : row_shape.front(); }
  hdf5::Shape shape(Index rows) const;
};

// A table is stored in up to five sections, each a few columns of one length.
struct Section {
  enum class Kind : std::uint8_t { rows, waiting, sketch, removed_rows, removed_waiting };

  Kind kind;
  std::string table;
  std::string index;            // The group of its description in the manifest, and checksums in a shard.
  std::vector<Column> columns;  // In the order of their checksums, ids first.
  bool has_names = false;
};

// ids, counts, last_seen and weights.
inline constexpr std::size_t kColumnsBeforeState = 4;

// The rows come first.
std::vector<Section> sections_of(const TableSchema& schema, bool is_increment);

using SketchWords = std::vector<std::uint32_t>;

struct RemovedIds {
  std::vector<Id> ids;
};

// Calls `visit(column number, values)` for the members of a piece of a section, in the order of its columns.
template <class Piece, class Visit>
void for_each_column(Piece& piece, const Visit& visit) {
  using Plain = std::remove_const_t<Piece>;
  std::size_t column = 0;
  if constexpr (std::same_as<Plain, SketchWords>) {
    visit(column, piece);
  } else if constexpr (std::same_as<Plain, RemovedIds>) {
    visit(column, piece.ids);
  } else {
    visit(column++, piece.ids);
    visit(column++, piece.counts);
    visit(column++, piece.last_seen);
  }
  if constexpr (std::same_as<Plain, TableRows>) {
    visit(column++, piece.weights);
    for (auto& state : piece.state) {
      visit(column++, state);
    }
  }
}

std::uint64_t checksum_bytes(std::span<const std::byte> bytes);

template <class Values>
std::uint64_t checksum(const Values& values) {
  return checksum_bytes(std::as_bytes(std::span(values)));
}

// What the manifest keeps of one rank's part of a section. The fingerprint is the checksum of the part's
// checksums: it ties every column to the others, and the shard to the manifest.
struct PartSummary {
  Index rows = 0;
  std::uint64_t fingerprint = 0;
};

// A checkpoint's fingerprint is the sum of these over its sections, and of its base's fingerprint.
std::uint64_t fingerprint_of(const Section& section, std::span<const PartSummary> parts);

// The position of the first infinity or NaN, or -1.
Index first_not_finite(std::span<const float> values);

// Opens an array that must have `shape`.
hdf5::Dataset open_shaped(const hdf5::File& file, const std::string& path, hdf5::Type type,
                          const hdf5::Shape& shape);

// Opens an array that must fit in its file, so that a false shape never decides an allocation.
hdf5::Dataset open_stored(const hdf5::File& file, const std::string& path, hdf5::Type type);

// Arrays that are read whole carry their checksum as an attribute.
template <class Values>
void write_checked(hdf5::File& file, const std::string& path, const hdf5::Shape& shape,
                   const Values& values) {
  using T = typename Values::value_type;
  file.create_dataset(path, hdf5::type_of<T>(), shape).template write<T>(0, values);
  file.set_attribute(path, "checksum", checksum(values));
}

template <class T>
std::vector<T> read_checked(const hdf5::File& file, const std::string& path, const hdf5::Shape& shape) {
  const hdf5::Dataset dataset = open_shaped(file, path, hdf5::type_of<T>(), shape);
  std::vector<T> values = dataset.read<T>(0, dataset.rows());
  require(checksum(values) == file.attribute<std::uint64_t>(path, "checksum"),
          "{}: {} is damaged: it does not match its checksum", file.name(), path);
  return values;
}

}  // namespace shoal::checkpoint
