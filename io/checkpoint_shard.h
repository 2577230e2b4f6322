// One rank's part of one section of a table, in that rank's shard file. Rows move, and are checksummed, a
// block at a time.
#pragma once

#include "shoal/io/checkpoint_format.h"

namespace shoal::checkpoint {

// The rows in a block of the checkpoints that this program writes.
Index block_rows_for(const Section& section);

PartSummary write_part(hdf5::File& shard, Index rank, const Section& section, const TableShard& table);

class PartReader {
 public:
  // Checks shapes and the fingerprint, and reads no rows. `shard` and `section` must outlive the reader.
  PartReader(const hdf5::File& shard, const Section& section, Index block_rows, PartSummary summary);

  Index blocks() const { return blocks_; }

  // `Piece` is of the section's kind, and is returned only once it has matched its checksums. With `wanted`,
  // it has only those ids, and if there are none, only the ids have been read.
  template <class Piece>
  Piece read_block(Index block, const std::function<bool(Id)>& wanted = {}) const;

 private:
  Index rows_in(Index block) const;
  void check(Index block, std::size_t column, std::uint64_t found) const;
  std::vector<std::string> read_names(Index block) const;

  template <class T>
  void read_column(Index block, std::size_t column, std::vector<T>& values) const;

  const hdf5::File& shard_;
  const Section& section_;
  Index block_rows_;
  Index rows_;
  Index blocks_;
  std::vector<hdf5::Dataset> datasets_;
  std::vector<std::uint64_t> checksums_;
};

}  // namespace shoal::checkpoint
