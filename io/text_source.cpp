#include "shoal/io/text_source.h"

#include <array>
#include <bit>

#include "shoal/framework/error.h"
#include "shoal/io/decompression.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view verdict;
};

constexpr std::string_view kWorkbook = "an Excel or OpenDocument workbook: save the sheet as CSV";
constexpr std::string_view kUtf32 = "UTF-32 text: save it as UTF-8";
constexpr std::string_view kWebPage = "a web page, perhaps from a failed download: download the data again";
constexpr std::string_view kJson = "JSON: convert it to CSV";
constexpr std::string_view kZipStart = "PK\x03\x04";

constexpr std::array kSignatures{
    Signature{0, kZipStart, "a zip archive: unzip it and name the data file inside"},
    Signature{0, "\xd0\xcf\x11\xe0", kWorkbook},
    Signature{4, "1AY&SY", "compressed with bzip2: unpack it, or use gzip, xz or zstd"},
    Signature{0, "\x04\x22\x4d\x18", "compressed with LZ4: unpack it, or use gzip, xz or zstd"},
    Signature{0, "7z\xbc\xaf", "a 7z archive: unpack it and name the data file inside"},
    Signature{257, "ustar\0"sv, "a tar archive: unpack it and name the data file inside"},
    Signature{257, "ustar  \0"sv, "a tar archive: unpack it and name the data file inside"},
    Signature{0, "PAR1\x15",
              "a Parquet file, which is read only as it is: not compressed again, and not from a pipe"},
    Signature{0, "\x89HDF", "an HDF5 file, not delimited text"},
    Signature{0, "\xff\xfe\0\0"sv, kUtf32},
    Signature{0, "\0\0\xfe\xff"sv, kUtf32},
    Signature{0, "version https://git-lfs", "a Git LFS pointer: fetch the data with `git lfs pull`"},
    Signature{0, "<!DOCTYPE", kWebPage},
    Signature{0, "<!doctype", kWebPage},
    Signature{0, "<html", kWebPage},
    Signature{0, "{\"", kJson},
    Signature{0, "[{", kJson},
};

void refuse_other_formats(const PeekedSource& source) {
  const std::string_view head = source.head();
  require(!is_compressed(head), "{} is compressed twice: unpack it once", source.name());
  const std::string name = lower_case(source.name());
  const bool is_workbook = name.ends_with(".xlsx") || name.ends_with(".ods") ||
                           head.find("[Content_Types].xml") != std::string_view::npos;
  require(!(is_workbook && head.starts_with(kZipStart)), "{} is {}", source.name(), kWorkbook);
  for (const Signature& signature : kSignatures) {
    require(head.size() < signature.offset || !head.substr(signature.offset).starts_with(signature.bytes),
            "{} is {}", source.name(), signature.verdict);
  }
}

class Utf16Source final : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> source, std::endian order)
      : ByteSource(source->name()),
        source_(std::move(source)),
        high_byte_(order == std::endian::big ? 0 : 1) {}

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size() && (position_ < converted_.size() || convert_block())) {
      const std::size_t count = converted_.copy(buffer.data() + filled, buffer.size() - filled, position_);
      position_ += count;
      filled += count;
    }
    return filled;
  }

 private:
  bool convert_block() {
    const std::size_t size = source_->read(block_);
    require(size % 2 == 0 && (size > 0 || high_surrogate_ == 0), "{}: the UTF-16 text is cut short", name());
    converted_.clear();
    position_ = 0;
    for (std::size_t i = 0; i < size; i += 2) {
      const char32_t high = static_cast<unsigned char>(block_[i + high_byte_]);
      const char32_t low = static_cast<unsigned char>(block_[i + 1 - high_byte_]);
      convert_unit((high << 8U) | low);
    }
    return size > 0;
  }

  void convert_unit(char32_t unit) {
    const bool is_low_surrogate = (unit & 0xfc00U) == 0xdc00U;
    require(is_low_surrogate == (high_surrogate_ != 0), "{}: the UTF-16 text is damaged", name());
    if (is_low_surrogate) {
      append_utf8(converted_, 0x10000U + ((high_surrogate_ & 0x3ffU) << 10U) + (unit & 0x3ffU));
      high_surrogate_ = 0;
    } else if ((unit & 0xfc00U) == 0xd800U) {
      high_surrogate_ = unit;
    } else {
      append_utf8(converted_, unit);
    }
  }

  std::unique_ptr<ByteSource> source_;
  std::size_t high_byte_;
  std::array<char, 16384> block_{};
  std::string converted_;
  std::size_t position_ = 0;
  char32_t high_surrogate_ = 0;  // Waits for its other half.
};

bool skip_mark(PeekedSource& source, std::string_view mark) {
  if (!source.head().starts_with(mark)) {
    return false;
  }
  std::string skipped(mark);
  source.read(skipped);
  return true;
}

// UTF-16 without a mark shows in its first characters, which have a zero in every other byte.
bool has_alternate_zeros(std::string_view head, std::size_t first_zero) {
  constexpr std::size_t kTellingBytes = 8;
  for (std::size_t i = 0; i < kTellingBytes; ++i) {
    if (i >= head.size() || (head[i] == '\0') != (i % 2 == first_zero)) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::unique_ptr<ByteSource> open_text(const std::string& path) {
  auto source = std::make_unique<PeekedSource>(decompressed(open_file(path)));
  refuse_other_formats(*source);
  if (skip_mark(*source, "\xff\xfe") || has_alternate_zeros(source->head(), 1)) {
    return std::make_unique<Utf16Source>(std::move(source), std::endian::little);
  }
  if (skip_mark(*source, "\xfe\xff") || has_alternate_zeros(source->head(), 0)) {
    return std::make_unique<Utf16Source>(std::move(source), std::endian::big);
  }
  skip_mark(*source, "\xef\xbb\xbf");
  return source;
}

}  // namespace shoal
