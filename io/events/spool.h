#pragma once

#include <span>
#include <vector>

#include "shoal/io/stream/data_cache.h"

namespace shoal {

// Words that are appended, and read back from anywhere. The first stay in memory, and the rest go to a file.
class Spool {
 public:
  // The cache must outlive it.
  Spool(DataCache& cache, Index memory_bytes);

  Index size() const { return size_; }
  Index spilled_bytes() const { return spilled_ * Index{sizeof(std::int64_t)}; }

  void append(std::span<const std::int64_t> words);
  void read(Index first, std::span<std::int64_t> words) const;

 private:
  DataCache& cache_;
  Index block_words_;
  Index most_kept_;  // Blocks.
  // In this order: the blocks that are kept, the file, and the block that is being filled.
  std::vector<std::vector<std::int64_t>> kept_;
  std::optional<DataCache::Scratch> file_;
  std::vector<std::int64_t> tail_;
  Index spilled_ = 0;
  Index size_ = 0;
};

}  // namespace shoal
