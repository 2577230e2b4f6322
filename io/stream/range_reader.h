#pragma once

#include "shoal/io/stream/row_files.h"

namespace shoal {

class ParquetGroup;

// Decodes any rows of files that have been through a first pass, on the calling thread. It stays where it was
// in a row group, so it reads one in consecutive ranges at no extra cost.
class RangeReader {
 public:
  // Gets a raw block, which it may change, and which of its rows are the next ones of the range.
  using Take = std::function<void(RowBlock& raw, Extent wanted)>;

  explicit RangeReader(const RowFiles& files);
  RangeReader(const RangeReader&) = delete;
  RangeReader& operator=(const RangeReader&) = delete;
  ~RangeReader();

  // An InputError if a file has changed.
  void read(Extent rows, const Take& take);

 private:
  struct OpenGroup;

  // In these, rows are numbered within the file.
  void read_text(std::size_t file, Extent rows, const Take& take);
  void read_parquet(std::size_t file, Extent rows, const Take& take);

  const RowFiles& files_;
  std::unique_ptr<OpenGroup> group_;
};

}  // namespace shoal
