// One rank's part of one table, in that rank's shard file. Rows move, and are checksummed, a block at a time.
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
Index block_rows_for(const TableSchema& schema);

PartSummary write_part(hdf5::File& shard, const TableShard& table);

class PartReader {
 public:
  // Checks shapes and the fingerprint, and reads no rows. `shard` and `schema` must outlive the reader.
  PartReader(const hdf5::File& shard, const TableSchema& schema, Index block_rows, PartSummary summary);

  // No row is passed on before its block has matched its checksums.
  void read(const std::function<bool(Id)>& wanted, const std::function<void(const TableRows&)>& take) const;

 private:
  Index rows_in(Index block) const;
  void check(Index block, std::size_t column, std::uint64_t found) const;
  std::vector<std::string> read_names(Index block) const;

  template <class T>
  void read_column(Index block, std::size_t column, std::vector<T>& values) const;

  const hdf5::File& shard_;
  const TableSchema& schema_;
  Index block_rows_;
  Index rows_;
  Index blocks_;
  std::vector<Column> columns_;
  std::vector<hdf5::Dataset> datasets_;
  std::vector<std::uint64_t> checksums_;
};

}  // namespace shoal::checkpoint
