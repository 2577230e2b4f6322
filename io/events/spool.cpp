#include "shoal/io/events/spool.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

constexpr Index kWordBytes = sizeof(std::int64_t);
constexpr Index kMostBlockWords = Index{1} << 17;

}  // namespace

Spool::Spool(DataCache& cache, Index memory_bytes)
    : cache_(cache),
      block_words_(std::clamp<Index>(memory_bytes / kWordBytes / 4, 1, kMostBlockWords)),
      most_kept_(memory_bytes / kWordBytes / block_words_ - 1) {}

void Spool::append(std::span<const std::int64_t> words) {
  size_ += count_of(words);
  while (!words.empty()) {
    tail_.reserve(block_words_);
    const auto fitting = words.first(std::min(count_of(words), block_words_ - count_of(tail_)));
    tail_.insert(tail_.end(), fitting.begin(), fitting.end());
    words = words.subspan(fitting.size());
    if (count_of(tail_) < block_words_) {
      return;
    }
    if (count_of(kept_) < most_kept_) {
      kept_.push_back(std::exchange(tail_, {}));
      continue;
    }
    if (!file_) {
      file_.emplace(cache_);
    }
    file_->append(std::as_bytes(std::span(tail_)));
    spilled_ += block_words_;
    tail_.clear();
  }
}

void Spool::read(Index first, std::span<std::int64_t> words) const {
  const Index file_begin = count_of(kept_) * block_words_;
  const Index file_end = file_begin + spilled_;
  while (!words.empty()) {
    Index count = count_of(words);
    if (first < file_begin) {
      count = std::min(count, block_words_ - first % block_words_);
      std::copy_n(kept_[first / block_words_].begin() + first % block_words_, count, words.begin());
    } else if (file_ && first < file_end) {
      count = std::min(count, file_end - first);
      file_->read((first - file_begin) * kWordBytes, std::as_writable_bytes(words.first(count)));
    } else {
      std::copy_n(tail_.begin() + (first - file_end), count, words.begin());
    }
    first += count;
    words = words.subspan(count);
  }
}

}  // namespace shoal
