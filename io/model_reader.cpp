#include <algorithm>
#include <fstream>

#include "shoal/framework/interruption.h"
#include "shoal/io/model_format.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using checkpoint::open_stored;
using checkpoint::read_checked;
using model_format::table_path;

constexpr Index kPieceBytes = Index{4} << 20;

hdf5::File open_model(const fs::path& path) {
  std::error_code ignored;
  require(fs::exists(path, ignored), "{}: no such file", path.string());
  require(fs::is_regular_file(path, ignored), "{}: this is no file; `shoal export` makes a model of a run",
          path.string());
  require(std::ifstream(path).is_open(), "{}: cannot open the file for reading", path.string());
  require(starts_like_hdf5(path), "{}: this is not an HDF5 file, so it is no model, or is damaged",
          path.string());
  return hdf5::File::open(path);
}

Index read_version(const hdf5::File& file) {
  const std::vector<std::string> attributes = file.attribute_names("/");
  require(std::ranges::count(attributes, "ranks") == 0,
          "{}: this is part of a checkpoint; `shoal export` makes a model of it", file.name());
  require(std::ranges::count(attributes, "format_version") > 0,
          "{}: this is not a model that Shoal has exported", file.name());
  const auto version = file.attribute<Index>("/", "format_version");
  require(version <= model_format::kNewestVersion,
          "{}: format_version is {}, and this Shoal reads up to {}: use a newer Shoal", file.name(), version,
          model_format::kNewestVersion);
  require(version >= 1, "{}: format_version cannot be {}", file.name(), version);
  return version;
}

template <class T>
hdf5::Shape shape_of(const hdf5::File& file, const std::string& path, std::size_t axes) {
  hdf5::Shape shape = open_stored(file, path, hdf5::type_of<T>()).shape();
  require(shape.size() == axes, "{}: {} has {} axes, not {}", file.name(), path, shape.size(), axes);
  return shape;
}

template <class T>
std::vector<T> read_list(const hdf5::File& file, const std::string& path) {
  return read_checked<T>(file, path, shape_of<T>(file, path, 1));
}

std::vector<Index> read_ends(const hdf5::File& file, const std::string& path, Index count, Index total) {
  std::vector<Index> ends = read_checked<Index>(file, path, {count});
  require(ends.empty() || (ends.front() >= 0 && ends.back() == total && std::ranges::is_sorted(ends)),
          "{}: {} does not rise to {}", file.name(), path, total);
  return ends;
}

StoredTable read_table(const hdf5::File& file, const std::string& name) {
  StoredTable table{name};
  for (const auto& [attribute, member] : model_format::kTableAttributes) {
    table.*member = file.attribute<Index>(table_path(table), attribute);
  }
  const hdf5::Shape shape = shape_of<char>(file, table_path(table, "rows"), 2);
  table.rows = shape.front();
  table.row_bytes = shape.back();
  if (file.has(table_path(table, "names"))) {
    table.name_bytes = shape_of<char>(file, table_path(table, "names"), 1).front();
  }
  return table;
}

RowColumn read_side_column(const hdf5::File& file, const std::string& path, Index rows) {
  if (file.has(path + "/numbers")) {
    const Index width = shape_of<float>(file, path + "/numbers", 2).back();
    return {.kind = Field::Kind::numbers,
            .width = width,
            .numbers = read_checked<float>(file, path + "/numbers", {rows, width})};
  }
  RowColumn column{.weighted = file.has(path + "/weights"), .ids = read_list<Id>(file, path + "/ids")};
  column.offsets = read_ends(file, path + "/offsets", rows + 1, count_of(column.ids));
  if (column.weighted) {
    column.weights = read_checked<float>(file, path + "/weights", {count_of(column.ids)});
  }
  return column;
}

}  // namespace

bool starts_like_hdf5(const fs::path& path) {
  constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
  std::string start(kSignature.size(), ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), count_of(start));
  return start == kSignature;
}

bool means_model(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && path.filename() != checkpoint::kManifestName &&
         fs::canonical(path, ignored).filename() != checkpoint::kManifestName &&
         (path.extension() == ".h5" || starts_like_hdf5(path));
}

ModelReader::ModelReader(const fs::path& path)
    : file_(open_model(path)), version_(read_version(file_)), step_(file_.attribute<Index>("/", "step")) {
  const std::vector<char> text = read_list<char>(file_, model_format::kDescription);
  description_.assign(text.begin(), text.end());
  for (const std::string& name : file_.children("/tables")) {
    tables_.push_back(read_table(file_, name));
  }
}

std::vector<DenseRecord> ModelReader::dense() const {
  std::vector<DenseRecord> records;
  for (const std::string& name : file_.children("/dense")) {
    const std::string path = checkpoint::dense_path(name);
    const hdf5::Shape shape = open_stored(file_, path, hdf5::Type::f32).shape();
    records.push_back({name, shape, read_checked<float>(file_, path, shape)});
  }
  return records;
}

std::map<std::string, StoredSide> ModelReader::sides() const {
  std::map<std::string, StoredSide> sides;
  for (const std::string& name : file_.children("/sides")) {
    StoredSide& side = sides[name];
    side.keys = read_list<Id>(file_, fmt::format("/sides/{}/keys", name));
    const std::string columns = fmt::format("/sides/{}/columns", name);
    for (const std::string& column : file_.children(columns)) {
      side.columns[column] =
          read_side_column(file_, fmt::format("{}/{}", columns, column), count_of(side.keys));
    }
  }
  return sides;
}

std::vector<Id> ModelReader::ids(const StoredTable& table) const {
  return read_checked<Id>(file_, table_path(table, "ids"), {table.rows});
}

RowNames ModelReader::names(const StoredTable& table) const {
  if (!table.name_bytes) {
    return {};
  }
  return {read_list<char>(file_, table_path(table, "names")),
          read_ends(file_, table_path(table, "name_ends"), table.rows, *table.name_bytes)};
}

void ModelReader::read_rows(const StoredTable& table,
                            const std::function<void(Index, std::span<const std::byte>)>& take) const {
  const std::string path = table_path(table, "rows");
  const hdf5::Dataset rows = file_.open_dataset(path, hdf5::Type::u8);
  const Index piece_rows = ceil_div(kPieceBytes, std::max<Index>(table.row_bytes, 1));
  model_format::RunningChecksum checksum;
  for (Index first = 0; first < table.rows; first += piece_rows) {
    check_interruption();
    const std::vector<char> piece = rows.read<char>(first, std::min(piece_rows, table.rows - first));
    checksum.add(std::as_bytes(std::span(piece)));
    take(first, std::as_bytes(std::span(piece)));
  }
  require(checksum.value() == file_.attribute<std::uint64_t>(path, "checksum"),
          "{}: {} is damaged: it does not match its checksum", name(), path);
}

void ModelReader::verify() const {
  dense();
  sides();
  for (const StoredTable& table : tables_) {
    ids(table);
    names(table);
    read_rows(table, [](Index /*first*/, std::span<const std::byte> /*rows*/) {});
  }
}

}  // namespace shoal
