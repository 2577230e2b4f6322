#include "shoal/io/checkpoint_shard.h"

#include <algorithm>
#include <future>

#include "shoal/framework/activity.h"
#include "shoal/io/checkpoint_piece.h"

namespace shoal::checkpoint {
namespace {

constexpr Index kBlockBytes = Index{4} << 20U;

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

template <class Piece>
struct CheckedBlock {
  Piece piece;
  std::vector<std::uint64_t> checksums;  // Of its columns.
};

template <class Piece>
CheckedBlock<Piece> checked_block(const Section& section, Piece piece, Index count) {
  ensure_savable(section, piece, count);
  if constexpr (std::same_as<Piece, TableRows>) {
    ensure_finite(section, piece);
  }
  std::vector<std::uint64_t> checksums;
  for_each_column(piece,
                  [&](std::size_t /*column*/, const auto& values) { checksums.push_back(checksum(values)); });
  return {std::move(piece), std::move(checksums)};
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
  const auto fetch = [&](Index block) {
    const Index count = std::min(block_rows, rows - block * block_rows);
    return checked_block(section, read(block * block_rows, count), count);
  };
  std::vector<std::uint64_t> checksums;
  // The next block is fetched and checked while this one is written.
  std::future<CheckedBlock<Piece>> ahead;
  for (Index block = 0; block < blocks; ++block) {
    const CheckedBlock<Piece> checked = block == 0 ? fetch(0) : ahead.get();
    if (block + 1 < blocks) {
      ahead = std::async(std::launch::async, fetch, block + 1);
    }
    const Index first = block * block_rows;
    checksums.insert(checksums.end(), checked.checksums.begin(), checked.checksums.end());
    for_each_column(checked.piece, [&]<class T>(std::size_t column, const std::vector<T>& values) {
      datasets[column].write<T>(first, values);
    });
    if constexpr (std::same_as<Piece, TableRows>) {
      if (section.has_names) {
        datasets.back().write_text(first, checked.piece.names);
        const std::string packed = pack_names(checked.piece.names);
        checksums.push_back(checksum(packed));
        shard.create_dataset(packed_names_path(section, block), hdf5::Type::u8, {count_of(packed)})
            .write<char>(0, packed);
      }
    }
    shard.start_writeback();
    note_disk_progress();
  }
  shard.create_dataset(checksums_path(section), hdf5::Type::u64, {blocks, checksums_in_a_block(section)})
      .write<std::uint64_t>(0, checksums);
  return {rows, checksum(checksums)};
}

PartSummary write_removed(hdf5::File& shard, const Section& section, const std::vector<Id>& ids) {
  return write_blocks<RemovedIds>(shard, section, count_of(ids), [&](Index first, Index count) {
    return RemovedIds{{ids.begin() + first, ids.begin() + first + count}};
  });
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
    case Section::Kind::removed_rows:
      return write_removed(shard, section, table.removed_rows.ids);
    case Section::Kind::removed_waiting:
      return write_removed(shard, section, table.removed_waiting.ids);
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
Piece PartReader::read_block(Index block, const std::function<bool(Id)>& wanted) const {
  Piece piece;
  if constexpr (std::same_as<Piece, SketchWords>) {
    read_column(block, 0, piece);
  } else {
    read_column(block, 0, piece.ids);
    const std::vector<Index> kept = wanted ? places_where(piece.ids, wanted) : std::vector<Index>();
    if (wanted && kept.empty()) {
      return {};
    }
    if constexpr (std::same_as<Piece, TableRows>) {
      piece.state.resize(section_.columns.size() - kColumnsBeforeState);
      if (section_.has_names) {
        piece.names = read_names(block);
      }
    }
    for_each_column(piece, [&](std::size_t column, auto& values) {
      if (column != 0) {
        read_column(block, column, values);
      }
    });
    if (wanted) {
      keep_rows(piece, kept);
    }
  }
  return piece;
}

template TableRows PartReader::read_block(Index, const std::function<bool(Id)>&) const;
template WaitingIds PartReader::read_block(Index, const std::function<bool(Id)>&) const;
template RemovedIds PartReader::read_block(Index, const std::function<bool(Id)>&) const;
template SketchWords PartReader::read_block(Index, const std::function<bool(Id)>&) const;

}  // namespace shoal::checkpoint
