#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "shoal/io/stream/source_file.h"

namespace shoal {

class ParquetRows;

// Keeps the Parquet files that were used last open, since a footer may take longer to read than a row group.
// Several threads may use it at a time.
class ParquetShelf {
 public:
  // The format must outlive the shelf and what it gives.
  explicit ParquetShelf(const RowFormat& format) : format_(format) {}

  std::shared_ptr<const ParquetRows> open(const SourceFile& file);

 private:
  struct Entry {
    std::string path;
    std::mutex opening;
    std::shared_ptr<const ParquetRows> rows;
  };

  std::shared_ptr<Entry> entry_of(const std::string& path);

  const RowFormat& format_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  // The latest first.
};

}  // namespace shoal
