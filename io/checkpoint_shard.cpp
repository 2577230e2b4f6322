#include "shoal/io/checkpoint_shard.h"

#include <algorithm>
#include <cstring>

namespace shoal::checkpoint {
namespace {

constexpr Index kBlockBytes = Index{4} << 20U;

// A guess, which only keeps blocks of narrow, named rows near kBlockBytes.
constexpr Index kBytesOfAName = 64;

std::string checksums_path(const TableSchema& schema) {
  return index_path(schema.name) + "/checksums";
}

std::string packed_names_path(const TableSchema& schema, Index block) {
  return fmt::format("{}/names/{}", index_path(schema.name), block);
}

Index checksums_in_a_block(const TableSchema& schema, const std::vector<Column>& columns) {
  return count_of(columns) + (schema.has_names ? 1 : 0);
}

// HDF5 text can hold neither any bytes nor a checksum, so the names to load are kept apart from the names
// to show: each as its length in 8 bytes, then its bytes.
std::string pack_names(const std::vector<std::string>& names) {
  std::string packed;
  for (const std::string& name : names) {
    const std::uint64_t length = name.size();
    packed.append(reinterpret_cast<const char*>(&length), sizeof(length));
    packed += name;
  }
  return packed;
}

// Takes the whole names from the front of `packed`.
std::vector<std::string> unpack_names(std::string_view& packed) {
  std::vector<std::string> names;
  std::uint64_t length = 0;
  while (packed.size() >= sizeof(length)) {
    std::memcpy(&length, packed.data(), sizeof(length));
    if (length > packed.size() - sizeof(length)) {
      break;
    }
    names.emplace_back(packed.substr(sizeof(length), length));
    packed.remove_prefix(sizeof(length) + length);
  }
  return names;
}

void ensure_savable(const TableSchema& schema, const std::vector<Column>& columns, const TableRows& rows,
                    Index count) {
  ensure(rows.state.size() == schema.state.size(), "table '{}' gave {} kinds of optimizer state, not {}",
         schema.name, rows.state.size(), schema.state.size());
  ensure(!schema.has_names || count_of(rows.names) == count, "table '{}' gave {} names for {} rows",
         schema.name, rows.names.size(), count);
  for_each_column(rows, [&]<class T>(std::size_t number, const std::vector<T>& values) {
    const Column& column = columns[number];
    ensure(count_of(values) == count * column.width(), "table '{}' gave {} values for {} rows of {}",
           schema.name, values.size(), count, column.path);
    if constexpr (std::same_as<T, float>) {
      if (const Index position = first_not_finite(values); position >= 0) {
        fail("no checkpoint was saved: {} is not finite for id {}", column.path,
             rows.ids[static_cast<std::size_t>(position / column.width())]);
      }
    }
  });
}

// Keeps the rows at `kept`, which ascends.
template <class T>
void keep_rows(std::vector<T>& values, Index width, const std::vector<Index>& kept) {
  auto end = values.begin();
  for (const Index row : kept) {
    const auto from = values.begin() + row * width;
    end = from == end ? end + width : std::move(from, from + width, end);
  }
  values.erase(end, values.end());
}

}  // namespace

Index block_rows_for(const TableSchema& schema) {
  Index row_bytes = schema.has_names ? kBytesOfAName : 0;
  for (const Column& column : columns_of(schema)) {
    row_bytes += column.width() * size_of(column.type == hdf5::Type::f32 ? DType::f32 : DType::i64);
  }
  return std::max<Index>(1, kBlockBytes / row_bytes);
}

PartSummary write_part(hdf5::File& shard, const TableShard& table) {
  const TableSchema& schema = table.schema;
  const std::vector<Column> columns = columns_of(schema);
  std::vector<hdf5::Dataset> datasets;
  datasets.reserve(columns.size() + 1);
  for (const Column& column : columns) {
    datasets.push_back(shard.create_dataset(column.path, column.type, column.shape(table.rows)));
  }
  if (schema.has_names) {
    datasets.push_back(shard.create_dataset(names_path(schema.name), hdf5::Type::text, {table.rows}));
  }

  const Index block_rows = block_rows_for(schema);
  const Index blocks = ceil_div(table.rows, block_rows);
  std::vector<std::uint64_t> checksums;
  for (Index block = 0; block < blocks; ++block) {
    const Index first = block * block_rows;
    const Index count = std::min(block_rows, table.rows - first);
    const TableRows rows = table.read(first, count);
    ensure_savable(schema, columns, rows, count);
    for_each_column(rows, [&]<class T>(std::size_t column, const std::vector<T>& values) {
      checksums.push_back(checksum(values));
      datasets[column].write<T>(first, values);
    });
    if (schema.has_names) {
      datasets.back().write_text(first, rows.names);
      const std::string packed = pack_names(rows.names);
      checksums.push_back(checksum(packed));
      shard.create_dataset(packed_names_path(schema, block), hdf5::Type::u8, {count_of(packed)})
          .write<char>(0, packed);
    }
    shard.start_writeback();
  }
  shard
      .create_dataset(checksums_path(schema), hdf5::Type::u64,
                      {blocks, checksums_in_a_block(schema, columns)})
      .write<std::uint64_t>(0, checksums);
  return {table.rows, checksum(checksums)};
}

PartReader::PartReader(const hdf5::File& shard, const TableSchema& schema, Index block_rows,
                       PartSummary summary)
    : shard_(shard),
      schema_(schema),
      block_rows_(block_rows),
      rows_(summary.rows),
      blocks_(rows_ == 0 ? 0 : (rows_ - 1) / block_rows + 1),
      columns_(columns_of(schema)) {
  for (const Column& column : columns_) {
    datasets_.push_back(open_shaped(shard, column.path, column.type, column.shape(rows_)));
  }
  const hdf5::Shape shape{blocks_, checksums_in_a_block(schema, columns_)};
  checksums_ =
      open_shaped(shard, checksums_path(schema), hdf5::Type::u64, shape).read<std::uint64_t>(0, blocks_);
  require(checksum(checksums_) == summary.fingerprint,
          "{}: table '{}' is damaged or from another checkpoint: its checksums are not those of {}",
          shard.name(), schema.name, kManifestName);
}

Index PartReader::rows_in(Index block) const {
  return std::min(block_rows_, rows_ - block * block_rows_);
}

// The column after the last is the names.
void PartReader::check(Index block, std::size_t column, std::uint64_t found) const {
  const auto position = static_cast<std::size_t>(block * checksums_in_a_block(schema_, columns_)) + column;
  if (found != checksums_[position]) {
    const Index first = block * block_rows_;
    refuse("{}: table '{}' is damaged: rows {} to {} of {} do not match their checksum", shard_.name(),
           schema_.name, first, first + rows_in(block) - 1,
           column < columns_.size() ? columns_[column].path : "its names");
  }
}

template <class T>
void PartReader::read_column(Index block, std::size_t column, std::vector<T>& values) const {
  values = datasets_[column].read<T>(block * block_rows_, rows_in(block));
  check(block, column, checksum(values));
}

std::vector<std::string> PartReader::read_names(Index block) const {
  const std::string path = packed_names_path(schema_, block);
  const hdf5::Dataset dataset = open_stored(shard_, path, hdf5::Type::u8);
  const std::vector<char> packed = dataset.read<char>(0, dataset.rows());
  check(block, columns_.size(), checksum(packed));
  std::string_view rest(packed.data(), packed.size());
  std::vector<std::string> names = unpack_names(rest);
  require(rest.empty() && count_of(names) == rows_in(block), "{}: {} does not hold {} names", shard_.name(),
          path, rows_in(block));
  return names;
}

void PartReader::read(const std::function<bool(Id)>& wanted,
                      const std::function<void(const TableRows&)>& take) const {
  TableRows rows;
  rows.state.resize(schema_.state.size());
  std::vector<Index> kept;
  for (Index block = 0; block < blocks_; ++block) {
    read_column(block, 0, rows.ids);
    kept.clear();
    for (Index row = 0; row < count_of(rows.ids); ++row) {
      if (wanted(rows.ids[static_cast<std::size_t>(row)])) {
        kept.push_back(row);
      }
    }
    if (kept.empty()) {
      continue;
    }
    for_each_column(rows, [&](std::size_t column, auto& values) {
      if (column != 0) {
        read_column(block, column, values);
      }
      keep_rows(values, columns_[column].width(), kept);
    });
    if (schema_.has_names) {
      rows.names = read_names(block);
      keep_rows(rows.names, 1, kept);
    }
    take(rows);
  }
}

}  // namespace shoal::checkpoint
