// One rank's part of one section of a table, in that rank's shard file. Rows move, and are checksummed, a
// block at a time.
#pragma once

#include "shoal/io/checkpoint_format.h"

namespace shoal::checkpoint {

// What the manifest keeps of a part. The fingerprint is the checksum of the part's checksums: it ties
// every column to the others, and the shard to the manifest.
struct PartSummary {
  Index rows = 0;
  std::uint64_t fingerprint = 0;
};

// The rows in a block of the checkpoints that this program writes.
Index block_rows_for(const Section& section);

PartSummary write_part(hdf5::File& shard, Index rank, const Section& section, const TableShard& table);

class PartReader {
 public:
  // Checks shapes and the fingerprint, and reads no rows. `shard` and `section` must outlive the reader.
  PartReader(const hdf5::File& shard, const Section& section, Index block_rows, PartSummary summary);

  // One for each kind of section. Nothing is passed on before its block has matched its checksums.
  void read_rows(const std::function<bool(Id)>& wanted,
                 const std::function<void(const TableRows&)>& take) const;
  void read_waiting(const std::function<bool(Id)>& wanted,
                    const std::function<void(const WaitingIds&)>& take) const;
  void read_sketch(const std::function<void(Index first, std::span<const std::uint32_t>)>& take) const;

 private:
  Index rows_in(Index block) const;
  void check(Index block, std::size_t column, std::uint64_t found) const;
  std::vector<std::string> read_names(Index block) const;

  template <class T>
  void read_column(Index block, std::size_t column, std::vector<T>& values) const;

  template <class Piece>
  void read_wanted(Piece piece, const std::function<bool(Id)>& wanted,
                   const std::function<void(const Piece&)>& take) const;

  const hdf5::File& shard_;
  const Section& section_;
  Index block_rows_;
  Index rows_;
  Index blocks_;
  std::vector<hdf5::Dataset> datasets_;
  std::vector<std::uint64_t> checksums_;
};

}  // namespace shoal::checkpoint
