// Files of one example a row, as a first pass finds them. Rows are numbered from 0 through all the files.
#pragma once

#include <atomic>

#include "shoal/io/stream/block_order.h"
#include "shoal/io/stream/first_pass.h"
#include "shoal/io/stream/parquet_shelf.h"

namespace shoal {

// Several threads may use one at a time.
class RowFiles {
 public:
  // Collective. Checks every row, or finds in the cache that this was done. `patterns` are files, globs or
  // folders. Bad input, and files with no row at all, are an InputError on every rank.
  RowFiles(Readers& readers, const std::vector<std::string>& patterns, RowFormat format,
           const Precedents& precedents = {});

  const RowFormat& format() const { return format_; }
  Index rows() const { return first_rows_.back(); }
  Index files_with_rows() const { return files_with_rows_; }
  // Of the values in order, however they are split into files and whatever their formats.
  std::uint64_t fingerprint() const;
  Precedents precedents() const;
  // What was skipped, or was read but looks like a mistake. For the caller to print.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Of some rows, of which there must be any.
  std::vector<Stretch> stretches(Extent rows) const;

  // Collective. Of the first `rows`.
  NumberStatistics statistics(Readers& readers, Index rows) const;

  // By this rank: text as it is unpacked, and the needed columns of Parquet as they are stored.
  Index first_pass_bytes() const { return first_pass_bytes_; }
  Index decoded_bytes() const { return decoded_bytes_; }

 private:
  friend class RangeReader;

  void note_files_without_rows();
  void note_inherited_commas();

  RowFormat format_;
  SourceFiles sources_;
  RowReading reading_;
  FirstPass pass_;
  std::vector<Index> first_rows_{0};  // Of each file.
  Index files_with_rows_ = 0;
  std::vector<std::string> warnings_;
  Index first_pass_bytes_ = 0;
  mutable ParquetShelf shelf_;
  mutable std::atomic<Index> decoded_bytes_ = 0;
};

// The fingerprint that runs with Shuffle::kWindowsOnly were saved with. It reads all rows, on one thread.
std::uint64_t chained_fingerprint(const RowFiles& files);

}  // namespace shoal
