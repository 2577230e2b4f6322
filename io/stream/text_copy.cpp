#include "shoal/io/stream/text_copy.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <future>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"

namespace shoal {
namespace {

constexpr Index kFrameBytes = Index{32} << 10;
constexpr Index kChunkBytes = 32 * kFrameBytes;
constexpr Index kOffsetBytes = sizeof(Index);

struct Trailer {
  Index text_bytes = 0;
  std::uint64_t identity = 0;
  std::uint64_t check = 0;

  static Trailer of(Index text_bytes, std::uint64_t identity) {
    return {text_bytes, identity, RandomKey(identity).with(kFrameBytes).bits64(text_bytes)};
  }
  bool operator==(const Trailer&) const = default;
};

template <class T>
std::span<char> bytes_of(T* values, std::size_t count = 1) {
  return {reinterpret_cast<char*>(values), count * sizeof(T)};
}

class FrameWriter {
 public:
  FrameWriter() {
    ensure(context_ != nullptr, "zstd could not start");
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
  }

  // All but the last text must be whole frames. Valid until the next call.
  std::string_view compress(std::string_view text) {
    packed_.resize(ceil_div(count_of(text), kFrameBytes) * ZSTD_compressBound(kFrameBytes));
    std::size_t used = 0;
    for (std::size_t begin = 0; begin < text.size(); begin += kFrameBytes) {
      const std::string_view frame = text.substr(begin, kFrameBytes);
      const std::size_t size = ZSTD_compress2(context_.get(), packed_.data() + used, packed_.size() - used,
                                              frame.data(), frame.size());
      ensure(ZSTD_isError(size) == 0, "zstd failed: {}", ZSTD_getErrorName(size));
      used += size;
      offsets_.push_back(offsets_.back() + static_cast<Index>(size));
    }
    text_bytes_ += count_of(text);
    return {packed_.data(), used};
  }

  std::string ending(std::uint64_t identity) {
    Trailer trailer = Trailer::of(text_bytes_, identity);
    const std::span<char> table = bytes_of(offsets_.data(), offsets_.size());
    return std::string(table.data(), table.size()).append(bytes_of(&trailer).data(), sizeof(trailer));
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string packed_;
  std::vector<Index> offsets_{0};
  Index text_bytes_ = 0;
};

void require_sound(bool condition) {
  require(condition, "the unpacked text is damaged");
}

}  // namespace

void write_text_copy(ByteSource& text, std::uint64_t identity,
                     const std::function<void(std::string_view, Index)>& append) {
  FrameWriter writer;
  std::string filling;
  std::string full;
  std::future<void> written;
  const auto write_full = [&] {
    append(writer.compress(full), count_of(full));
  };
  while (true) {
    filling.resize(kChunkBytes);
    filling.resize(text.read(filling));
    if (written.valid()) {
      written.get();
    }
    full.swap(filling);
    if (count_of(full) < kChunkBytes) {
      break;
    }
    written = std::async(std::launch::async, write_full);
  }
  write_full();
  append(writer.ending(identity), 0);
}

TextCopy::TextCopy(Index bytes, Fetch fetch, std::uint64_t identity) : fetch_(std::move(fetch)) {
  Trailer trailer;
  const Index table_end = bytes - Index{sizeof(trailer)};
  require_sound(table_end > 0);
  fetch_(table_end, bytes_of(&trailer));
  require_sound(trailer == Trailer::of(trailer.text_bytes, identity));
  text_bytes_ = trailer.text_bytes;
  table_offset_ = table_end - (ceil_div(text_bytes_, kFrameBytes) + 1) * kOffsetBytes;
  require_sound(table_offset_ >= 0);
}

void TextCopy::unpack_frame(Index frame) {
  frame_ = -1;
  std::array<Index, 2> ends{};
  fetch_(table_offset_ + frame * kOffsetBytes, bytes_of(ends.data(), ends.size()));
  require_sound(ends[0] >= 0 && ends[0] < ends[1] && ends[1] <= table_offset_ &&
                ends[1] - ends[0] < 2 * kFrameBytes);
  packed_.resize(ends[1] - ends[0]);
  fetch_(ends[0], packed_);
  text_.resize(std::min(kFrameBytes, text_bytes_ - frame * kFrameBytes));
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  ensure(context != nullptr, "zstd could not start");
  require_sound(ZSTD_decompressDCtx(context.get(), text_.data(), text_.size(), packed_.data(),
                                    packed_.size()) == text_.size());
  frame_ = frame;
}

void TextCopy::read(Index offset, std::span<char> buffer) {
  require_sound(offset + count_of(buffer) <= text_bytes_);
  while (!buffer.empty()) {
    if (offset / kFrameBytes != frame_) {
      unpack_frame(offset / kFrameBytes);
    }
    const std::size_t count = text_.copy(buffer.data(), buffer.size(), offset % kFrameBytes);
    buffer = buffer.subspan(count);
    offset += static_cast<Index>(count);
  }
}

}  // namespace shoal
