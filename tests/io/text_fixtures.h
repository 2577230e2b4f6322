// Sources and encodings for the tests of text input.
#pragma once

#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <memory>
#include <string>
#include <string_view>

#include "shoal/framework/error.h"
#include "shoal/io/byte_source.h"

namespace shoal::testing {

class StringSource final : public ByteSource {
 public:
  explicit StringSource(std::string bytes) : ByteSource("log"), bytes_(std::move(bytes)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = bytes_.copy(buffer.data(), buffer.size(), position_);
    position_ += count;
    return count;
  }

 private:
  std::string bytes_;
  std::size_t position_ = 0;
};

inline std::string read_all(ByteSource& source, std::size_t piece_size = 4096) {
  std::string all;
  std::string piece(piece_size, '\0');
  for (std::size_t count = piece_size; count == piece_size;) {
    count = source.read(piece);
    all.append(piece, 0, count);
  }
  return all;
}

inline std::string gzip(std::string text) {
  z_stream stream{};
  ensure(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK, "no zlib");
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  ensure(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib failed");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string xz(std::string text) {
  std::string packed(lzma_stream_buffer_bound(text.size()), '\0');
  std::size_t size = 0;
  const lzma_ret status = lzma_easy_buffer_encode(
      0, LZMA_CHECK_CRC64, nullptr, reinterpret_cast<const std::uint8_t*>(text.data()), text.size(),
      reinterpret_cast<std::uint8_t*>(packed.data()), &size, packed.size());
  ensure(status == LZMA_OK, "liblzma failed");
  packed.resize(size);
  return packed;
}

inline std::string zstd(std::string text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  ZSTD_CCtx* context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  packed.resize(ZSTD_compress2(context, packed.data(), packed.size(), text.data(), text.size()));
  ZSTD_freeCCtx(context);
  return packed;
}

inline std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit & 0xffU);
    bytes += static_cast<char>(big_endian ? unit & 0xffU : unit >> 8U);
  }
  return bytes;
}

}  // namespace shoal::testing
