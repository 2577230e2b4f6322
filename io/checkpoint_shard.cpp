#include "shoal/io/checkpoint_shard.h"

#include <algorithm>
#include <cstring>

namespace shoal::checkpoint {
namespace {

constexpr Index kBlockBytes = Index{4} << 20U;

// ids, counts, last_seen and weights.
constexpr std::size_t kColumnsBeforeState = 4;

// A guess, which only keeps blocks of narrow, named rows near kBlockBytes.
constexpr Index kBytesOfAName = 64;

std::string checksums_path(const Section& section) {
  return section.index + "/checksums";
}

std::string packed_names_path(const Section& section, Index block) {
  return fmt::format("{}/names/{}", section.index, block);
}

Index checksums_in_a_block(const Section& section) {
  return count_of(section.columns) + (section.has_names ? 1 : 0);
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

template <class Piece>
void ensure_savable(const Section& section, const Piece& piece, Index count) {
  if constexpr (std::same_as<Piece, TableRows>) {
    const std::size_t states = section.columns.size() - kColumnsBeforeState;
    ensure(piece.state.size() == states, "table '{}' gave {} kinds of optimizer state, not {}", section.table,
           piece.state.size(), states);
    ensure(!section.has_names || count_of(piece.names) == count, "table '{}' gave {} names for {} rows",
           section.table, piece.names.size(), count);
  }
  for_each_column(piece, [&]<class T>(std::size_t number, const std::vector<T>& values) {
    const Column& column = section.columns[number];
    ensure(count_of(values) == count * column.width(), "table '{}' gave {} values for {} rows of {}",
           section.table, values.size(), count, column.path);
  });
}

void ensure_finite(const Section& section, const TableRows& rows) {
  for_each_column(rows, [&]<class T>(std::size_t number, const std::vector<T>& values) {
    if constexpr (std::same_as<T, float>) {
      const Column& column = section.columns[number];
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

template <class Piece>
PartSummary write_blocks(hdf5::File& shard, const Section& section, Index rows,
                         const std::function<Piece(Index, Index)>& read) {
  ensure(rows == 0 || read != nullptr, "table '{}' has no source for {}", section.table,
         section.columns.front().path);
  std::vector<hdf5::Dataset> datasets;
  datasets.reserve(section.columns.size() + 1);
  for (const Column& column : section.columns) {
    datasets.push_back(shard.create_dataset(column.path, column.type, column.shape(rows)));
  }
  if (section.has_names) {
    datasets.push_back(shard.create_dataset(names_path(section.table), hdf5::Type::text, {rows}));
  }

  const Index block_rows = block_rows_for(section);
  const Index blocks = ceil_div(rows, block_rows);
  std::vector<std::uint64_t> checksums;
  for (Index block = 0; block < blocks; ++block) {
    const Index first = block * block_rows;
    const Index count = std::min(block_rows, rows - first);
    const Piece piece = read(first, count);
    ensure_savable(section, piece, count);
    for_each_column(piece, [&]<class T>(std::size_t column, const std::vector<T>& values) {
      checksums.push_back(checksum(values));
      datasets[column].write<T>(first, values);
    });
    if constexpr (std::same_as<Piece, TableRows>) {
      ensure_finite(section, piece);
      if (section.has_names) {
        datasets.back().write_text(first, piece.names);
        const std::string packed = pack_names(piece.names);
        checksums.push_back(checksum(packed));
        shard.create_dataset(packed_names_path(section, block), hdf5::Type::u8, {count_of(packed)})
            .write<char>(0, packed);
      }
    }
    shard.start_writeback();
  }
  shard.create_dataset(checksums_path(section), hdf5::Type::u64, {blocks, checksums_in_a_block(section)})
      .write<std::uint64_t>(0, checksums);
  return {rows, checksum(checksums)};
}

}  // namespace

Index block_rows_for(const Section& section) {
  Index row_bytes = section.has_names ? kBytesOfAName : 0;
  for (const Column& column : section.columns) {
    row_bytes += column.width() * size_of(column.type == hdf5::Type::i64 ? DType::i64 : DType::f32);
  }
  return std::max<Index>(1, kBlockBytes / row_bytes);
}

PartSummary write_part(hdf5::File& shard, Index rank, const Section& section, const TableShard& table) {
  switch (section.kind) {
    case Section::Kind::rows:
      return write_blocks(shard, section, table.rows, table.read);
    case Section::Kind::waiting:
      return write_blocks(shard, section, table.waiting, table.read_waiting);
    default:
      return write_blocks(shard, section, rank == 0 ? table.schema.sketch_words : 0, table.read_sketch);
  }
}

PartReader::PartReader(const hdf5::File& shard, const Section& section, Index block_rows, PartSummary summary)
    : shard_(shard),
      section_(section),
      block_rows_(block_rows),
      rows_(summary.rows),
      blocks_(rows_ == 0 ? 0 : (rows_ - 1) / block_rows + 1) {
  for (const Column& column : section.columns) {
    datasets_.push_back(open_shaped(shard, column.path, column.type, column.shape(rows_)));
  }
  const hdf5::Shape shape{blocks_, checksums_in_a_block(section)};
  checksums_ =
      open_shaped(shard, checksums_path(section), hdf5::Type::u64, shape).read<std::uint64_t>(0, blocks_);
  require(checksum(checksums_) == summary.fingerprint,
          "{}: table '{}' is damaged or from another checkpoint: its checksums are not those of {}",
          shard.name(), section.table, kManifestName);
}

Index PartReader::rows_in(Index block) const {
  return std::min(block_rows_, rows_ - block * block_rows_);
}

// The column after the last is the names.
void PartReader::check(Index block, std::size_t column, std::uint64_t found) const {
  const auto position = static_cast<std::size_t>(block * checksums_in_a_block(section_)) + column;
  if (found != checksums_[position]) {
    const Index first = block * block_rows_;
    refuse("{}: table '{}' is damaged: rows {} to {} of {} do not match their checksum", shard_.name(),
           section_.table, first, first + rows_in(block) - 1,
           column < section_.columns.size() ? section_.columns[column].path : "its names");
  }
}

template <class T>
void PartReader::read_column(Index block, std::size_t column, std::vector<T>& values) const {
  values = datasets_[column].read<T>(block * block_rows_, rows_in(block));
  check(block, column, checksum(values));
}

std::vector<std::string> PartReader::read_names(Index block) const {
  const std::string path = packed_names_path(section_, block);
  const hdf5::Dataset dataset = open_stored(shard_, path, hdf5::Type::u8);
  const std::vector<char> packed = dataset.read<char>(0, dataset.rows());
  check(block, section_.columns.size(), checksum(packed));
  std::string_view rest(packed.data(), packed.size());
  std::vector<std::string> names = unpack_names(rest);
  require(rest.empty() && count_of(names) == rows_in(block), "{}: {} does not hold {} names", shard_.name(),
          path, rows_in(block));
  return names;
}

template <class Piece>
void PartReader::read_wanted(Piece piece, const std::function<bool(Id)>& wanted,
                             const std::function<void(const Piece&)>& take) const {
  std::vector<Index> kept;
  for (Index block = 0; block < blocks_; ++block) {
    read_column(block, 0, piece.ids);
    kept.clear();
    for (Index row = 0; row < count_of(piece.ids); ++row) {
      if (wanted(piece.ids[static_cast<std::size_t>(row)])) {
        kept.push_back(row);
      }
    }
    if (kept.empty()) {
      continue;
    }
    for_each_column(piece, [&](std::size_t column, auto& values) {
      if (column != 0) {
        read_column(block, column, values);
      }
      keep_rows(values, section_.columns[column].width(), kept);
    });
    if constexpr (std::same_as<Piece, TableRows>) {
      if (section_.has_names) {
        piece.names = read_names(block);
        keep_rows(piece.names, 1, kept);
      }
    }
    take(piece);
  }
}

void PartReader::read_rows(const std::function<bool(Id)>& wanted,
                           const std::function<void(const TableRows&)>& take) const {
  TableRows rows;
  rows.state.resize(section_.columns.size() - kColumnsBeforeState);
  read_wanted(std::move(rows), wanted, take);
}

void PartReader::read_waiting(const std::function<bool(Id)>& wanted,
                              const std::function<void(const WaitingIds&)>& take) const {
  read_wanted(WaitingIds(), wanted, take);
}

void PartReader::read_sketch(const std::function<void(Index, std::span<const std::uint32_t>)>& take) const {
  SketchWords words;
  for (Index block = 0; block < blocks_; ++block) {
    read_column(block, 0, words);
    take(block * block_rows_, words);
  }
}

}  // namespace shoal::checkpoint
