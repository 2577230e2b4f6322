#include "shoal/io/stream/parquet_shelf.h"

#include <algorithm>

#include "shoal/io/parquet/parquet_rows.h"

namespace shoal {

std::shared_ptr<ParquetShelf::Entry> ParquetShelf::entry_of(const std::string& path) {
  constexpr std::size_t kMostFiles = 64;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, path, &Entry::path);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    entries_.emplace_front(std::make_shared<Entry>())->path = path;
    entries_.resize(std::min(entries_.size(), kMostFiles));
  }
  return entries_.front();
}

std::shared_ptr<const ParquetRows> ParquetShelf::open(const SourceFile& file) {
  const std::shared_ptr<Entry> entry = entry_of(file.path);
  const std::lock_guard lock(entry->opening);
  if (!entry->rows) {
    auto rows = std::make_shared<const ParquetRows>(file.path, format_);
    file.require_unchanged();
    entry->rows = std::move(rows);
  }
  return entry->rows;
}

}  // namespace shoal
