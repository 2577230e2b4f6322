// A copy of a file's text that can be entered anywhere, as gzip, xz, zstd and UTF-16 cannot.
//
// It holds a zstd frame for each 32 KiB of text, then where each frame begins and the last one ends, and then
// the size of the text, the identity of the original and a check of those two.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/io/byte_source.h"

namespace shoal {

// Passes the copy to `append` bit by bit, from a second thread, while the first goes on unpacking.
void write_text_copy(ByteSource& text, std::uint64_t identity,
                     const std::function<void(std::string_view bytes, Index text_bytes)>& append);

// For one thread at a time. Damage is an InputError, which names no file.
class TextCopy {
 public:
  using Fetch = std::function<void(Index offset, std::span<char> buffer)>;

  // `fetch` reads from the copy, which has `bytes`. Refuses a copy of another original.
  TextCopy(Index bytes, Fetch fetch, std::uint64_t identity);

  Index text_bytes() const { return text_bytes_; }
  void read(Index offset, std::span<char> buffer);

 private:
  void unpack_frame(Index frame);

  Fetch fetch_;
  Index text_bytes_ = 0;
  Index table_offset_ = 0;
  Index frame_ = -1;
  std::string packed_;
  std::string text_;  // Of `frame_`.
};

}  // namespace shoal
