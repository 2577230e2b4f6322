#pragma once

#include "shoal/framework/extent.h"
#include "shoal/framework/random.h"
#include "shoal/io/events/raw_event.h"
#include "shoal/io/events/spool.h"

namespace shoal {

// Records, set apart by a hash of their user. Each bucket is a list of chunks in one spool.
class UserBuckets {
 public:
  // Buckets that split another's need another `hash`.
  UserBuckets(DataCache& cache, Index memory_bytes, Index buckets, Index record_words, RandomKey hash);

  void add(const std::int64_t* record) {
    Bucket& bucket = buckets_[hash_.below(RawEvent::user_of(record), count_of(buckets_))];
    bucket.open.insert(bucket.open.end(), record, record + record_words_);
    if (count_of(bucket.open) >= chunk_words_) {
      close_chunk(bucket);
    }
  }

  // Comes between adding and reading.
  void seal();

  Index count() const { return count_of(buckets_); }
  Index words(Index bucket) const { return buckets_[bucket].words; }
  Index chunks(Index bucket) const { return count_of(buckets_[bucket].chunks); }
  Index spilled_bytes() const { return spool_.spilled_bytes(); }
  void append_chunk(Index bucket, Index chunk, std::vector<std::int64_t>& records) const;

 private:
  struct Bucket {
    std::vector<std::int64_t> open;
    std::vector<Extent> chunks;
    Index words = 0;
  };

  void close_chunk(Bucket& bucket);

  Spool spool_;
  std::vector<Bucket> buckets_;
  Index record_words_;
  Index chunk_words_;
  RandomKey hash_;
};

}  // namespace shoal
