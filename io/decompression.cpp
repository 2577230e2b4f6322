#include "shoal/io/decompression.h"

#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <vector>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kInputBytes = std::size_t{1} << 17U;
constexpr std::size_t kLargestStep = std::size_t{1} << 30U;  // zlib counts in 32 bits.
constexpr int kLargestWindowLog = 31;                        // What `zstd --long=31` needs.

bool is_gzip(std::string_view head) {
  return head.starts_with("\x1f\x8b");
}

bool is_xz(std::string_view head) {
  return head.starts_with("\xfd\x37zXZ\0"sv);
}

bool is_zstd(std::string_view head) {
  // pzstd starts with a skippable frame.
  const bool is_skippable = head.size() >= 4 && (static_cast<unsigned char>(head[0]) >> 4U) == 5 &&
                            head.substr(1, 3) == "\x2a\x4d\x18";
  return head.starts_with("\x28\xb5\x2f\xfd") || is_skippable;
}

class Decompressor : public ByteSource {
 public:
  Decompressor(std::unique_ptr<ByteSource> source, std::string_view format)
      : ByteSource(source->name()), source_(std::move(source)), format_(format), storage_(kInputBytes) {}

  std::size_t read(std::span<char> buffer) final {
    std::size_t filled = 0;
    while (filled < buffer.size()) {
      if (input_.empty()) {
        input_ = std::span(storage_).first(source_->read(storage_));
      }
      if (input_.empty() && complete_) {
        break;
      }
      const Step step =
          decode(input_, buffer.subspan(filled, std::min(buffer.size() - filled, kLargestStep)));
      require(!input_.empty() || step.produced > 0 || step.complete,
              "{}: the {} data is cut short; copy or download the file again", name(), format_);
      input_ = input_.subspan(step.consumed);
      filled += step.produced;
      complete_ = step.complete;
    }
    return filled;
  }

 protected:
  struct Step {
    std::size_t consumed = 0;
    std::size_t produced = 0;
    bool complete = false;  // The file may end here.
  };

  // `input` is empty only at the end of the file.
  virtual Step decode(std::span<char> input, std::span<char> output) = 0;

  bool is_between_members() const { return complete_; }

  [[noreturn]] void refuse_damaged(std::string_view cause) const {
    refuse("{}: the {} data is damaged ({}); copy or download the file again", name(), format_, cause);
  }

  [[noreturn]] void refuse_window() const {
    refuse("{}: the {} data needs more than 2 GiB to unpack; compress it with a smaller window", name(),
           format_);
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::string_view format_;
  std::vector<char> storage_;
  std::span<char> input_;
  bool complete_ = false;
};

class Gzip final : public Decompressor {
 public:
  explicit Gzip(std::unique_ptr<ByteSource> source) : Decompressor(std::move(source), "gzip") {
    constexpr int kExpectGzipHeader = 16;
    ensure(inflateInit2(&stream_, MAX_WBITS + kExpectGzipHeader) == Z_OK, "zlib could not start");
  }

  ~Gzip() override { inflateEnd(&stream_); }

 private:
  Step decode(std::span<char> input, std::span<char> output) override {
    if (is_between_members()) {
      // Block devices and some archivers pad with zeros, which gzip itself accepts.
      if (input.front() == '\0') {
        return {.consumed = 1, .complete = true};
      }
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      refuse_damaged(stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    return {input.size() - stream_.avail_in, output.size() - stream_.avail_out, status == Z_STREAM_END};
  }

  z_stream stream_{};
};

class Xz final : public Decompressor {
 public:
  explicit Xz(std::unique_ptr<ByteSource> source) : Decompressor(std::move(source), "xz") {
    constexpr std::uint64_t kMemoryLimit = std::uint64_t{1} << kLargestWindowLog;
    ensure(lzma_stream_decoder(&stream_, kMemoryLimit, LZMA_CONCATENATED) == LZMA_OK,
           "liblzma could not start");
  }

  ~Xz() override { lzma_end(&stream_); }

 private:
  Step decode(std::span<char> input, std::span<char> output) override {
    stream_.next_in = reinterpret_cast<const std::uint8_t*>(input.data());
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<std::uint8_t*>(output.data());
    stream_.avail_out = output.size();
    const lzma_ret status = lzma_code(&stream_, input.empty() ? LZMA_FINISH : LZMA_RUN);
    ensure(status != LZMA_MEM_ERROR, "{}: out of memory while unpacking it", name());
    if (status == LZMA_MEMLIMIT_ERROR) {
      refuse_window();
    }
    if (status != LZMA_OK && status != LZMA_STREAM_END && status != LZMA_BUF_ERROR) {
      refuse_damaged(status == LZMA_OPTIONS_ERROR ? "unknown options" : "a check failed");
    }
    return {input.size() - stream_.avail_in, output.size() - stream_.avail_out, status == LZMA_STREAM_END};
  }

  lzma_stream stream_{};
};

class Zstd final : public Decompressor {
 public:
  explicit Zstd(std::unique_ptr<ByteSource> source)
      : Decompressor(std::move(source), "zstd"), context_(ZSTD_createDCtx()) {
    ensure(context_ != nullptr, "zstd could not start");
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, kLargestWindowLog);
  }

  ~Zstd() override { ZSTD_freeDCtx(context_); }

 private:
  Step decode(std::span<char> input, std::span<char> output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      refuse_window();
    }
    if (ZSTD_isError(status) != 0) {
      refuse_damaged(ZSTD_getErrorName(status));
    }
    return {from.pos, to.pos, status == 0};
  }

  ZSTD_DCtx* context_;
};

}  // namespace

bool is_compressed(std::string_view head) {
  return is_gzip(head) || is_xz(head) || is_zstd(head);
}

std::unique_ptr<ByteSource> decompressed(std::unique_ptr<ByteSource> source) {
  auto peeked = std::make_unique<PeekedSource>(std::move(source));
  if (is_gzip(peeked->head())) {
    return std::make_unique<Gzip>(std::move(peeked));
  }
  if (is_xz(peeked->head())) {
    return std::make_unique<Xz>(std::move(peeked));
  }
  if (is_zstd(peeked->head())) {
    return std::make_unique<Zstd>(std::move(peeked));
  }
  return peeked;
}

}  // namespace shoal
