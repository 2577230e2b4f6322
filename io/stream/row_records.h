// Rows as records: each in a few neighbouring cache lines, so that it is cheap to shuffle and to send.
//
// A record is its size in 32 bits, and then each column's numbers, its time, or its bag: a count, the ids and
// any weights. Nothing is aligned.
#pragma once

#include <cstring>
#include <memory>
#include <span>

#include "shoal/framework/row_block.h"

namespace shoal {

using Record = const std::byte*;

inline std::uint32_t size_of_record(Record record) {
  std::uint32_t size = 0;
  std::memcpy(&size, record, sizeof(size));
  return size;
}

// Bytes that are not cleared as they grow, with room behind them for a reader that runs a little ahead.
class RecordBuffer {
 public:
  std::byte* data() const { return bytes_.get(); }
  Index size() const { return size_; }
  void clear() { size_ = 0; }
  // Returns the new part. What was there may move.
  std::byte* extend(Index bytes);

 private:
  std::unique_ptr<std::byte[]> bytes_;
  Index size_ = 0;
  Index capacity_ = 0;
};

// Adds to `starts` where in the buffer each begins.
void append_records(const RowBlock& block, Extent rows, RecordBuffer& buffer, std::vector<Index>& starts);

// Replaces the rows of `block`, which has the columns that the records were made from. They must lie in
// RecordBuffers.
void unpack_records(std::span<const Record> records, RowBlock& block);

}  // namespace shoal
