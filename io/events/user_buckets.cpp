#include "shoal/io/events/user_buckets.h"

#include <algorithm>

namespace shoal {
namespace {

// A quarter of the memory is for the open chunks, whose vectors may take twice what they hold.
Index chunk_words_for(Index memory_bytes, Index buckets) {
  constexpr Index kMostWords = Index{1} << 13;
  return std::clamp<Index>(memory_bytes / Index{sizeof(std::int64_t)} / 8 / buckets, 1, kMostWords);
}

}  // namespace

UserBuckets::UserBuckets(DataCache& cache, Index memory_bytes, Index buckets, Index record_words,
                         RandomKey hash)
    : spool_(cache, memory_bytes - memory_bytes / 4),
      buckets_(buckets),
      record_words_(record_words),
      chunk_words_(chunk_words_for(memory_bytes, buckets)),
      hash_(hash) {}

void UserBuckets::close_chunk(Bucket& bucket) {
  bucket.chunks.push_back({spool_.size(), spool_.size() + count_of(bucket.open)});
  bucket.words += count_of(bucket.open);
  spool_.append(bucket.open);
  bucket.open.clear();
}

void UserBuckets::seal() {
  for (Bucket& bucket : buckets_) {
    if (!bucket.open.empty()) {
      close_chunk(bucket);
    }
    bucket.open.shrink_to_fit();
  }
}

void UserBuckets::append_chunk(Index bucket, Index chunk, std::vector<std::int64_t>& records) const {
  const Extent words = buckets_[bucket].chunks[chunk];
  records.resize(records.size() + words.size());
  spool_.read(words.begin, std::span(records).last(words.size()));
}

}  // namespace shoal
