#include "shoal/io/cell_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "shoal/io/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace shoal {
namespace {

constexpr std::size_t kChunk = 64;

using Bytes = signed char __attribute__((vector_size(16)));

// A bit for each byte of a comparison's result.
template <class Matches>
std::uint64_t bits_of(Matches matches) {
#ifdef __SSE2__
  return static_cast<unsigned>(_mm_movemask_epi8(std::bit_cast<__m128i>(matches)));
#else
  std::uint64_t bits = 0;
  for (unsigned i = 0; i < sizeof(Bytes); ++i) {
    bits |= static_cast<std::uint64_t>(matches[i] & 1) << i;
  }
  return bits;
#endif
}

// A bit for each byte of a chunk.
struct Marks {
  std::uint64_t delimiters = 0;
  std::uint64_t spaces = 0;
  std::uint64_t quotes = 0;
  std::uint64_t non_ascii = 0;
  std::uint64_t controls = 0;  // Line breaks, and others that no plain row has.
};

Marks marks_of(const char* chunk, signed char delimiter) {
  Marks marks;
  for (std::size_t first = 0; first < kChunk; first += sizeof(Bytes)) {
    Bytes bytes;
    std::memcpy(&bytes, chunk + first, sizeof(Bytes));
    marks.delimiters |= bits_of(bytes == delimiter) << first;
    marks.spaces |= bits_of(bytes == ' ') << first;
    marks.quotes |= bits_of(bytes == '"') << first;
    marks.non_ascii |= bits_of(bytes < 0) << first;
    marks.controls |= bits_of(bytes < ' ') << first;
  }
  marks.controls &= ~(marks.delimiters | marks.non_ascii);
  return marks;
}

// Follows one row through its chunks.
class RowScan {
 public:
  // Returns the bytes that end a cell. The row ends at the first control.
  std::uint64_t take(const Marks& marks) {
    const std::uint64_t in_row = marks.controls ^ (marks.controls - 1);
    const std::uint64_t quotes = marks.quotes & in_row;
    const std::uint64_t spaces = marks.spaces & in_row;
    const std::uint64_t quoted = quoted_bytes(quotes);
    const std::uint64_t ends = ((marks.delimiters & ~quoted) | marks.controls) & in_row;
    const std::uint64_t closings = quotes & ~quoted;
    const std::uint64_t starts = following(ends, last_ends_);
    faults_ |= (spaces & starts) | (ends & following(spaces, last_spaces_));
    faults_ |= (quotes & quoted & ~starts) | (following(closings, last_closings_) & ~ends) | (ends & quoted);
    content_ |= in_row & ~(ends | quotes);
    quotes_ |= quotes;
    non_ascii_ |= marks.non_ascii & in_row;
    return ends;
  }

  // No cell has a blank at an end, and each quote is the first or last byte of a cell that has both.
  bool is_plain() const { return faults_ == 0; }
  bool has_content() const { return content_ != 0; }
  bool has_quotes() const { return quotes_ != 0; }
  bool is_ascii() const { return non_ascii_ == 0; }

 private:
  // The bytes that follow those of `bits`. `last` has the bits of the chunk before, and gets these.
  static std::uint64_t following(std::uint64_t bits, std::uint64_t& last) {
    return bits << 1U | std::exchange(last, bits) >> (kChunk - 1);
  }

  // From each opening quote up to its closing one.
  std::uint64_t quoted_bytes(std::uint64_t quotes) {
    std::uint64_t odd = quotes ^ (last_quoted_ >> (kChunk - 1));
    if (odd != 0) {
      for (unsigned shift = 1; shift < kChunk; shift *= 2) {
        odd ^= odd << shift;
      }
    }
    last_quoted_ = odd;
    return odd;
  }

  std::uint64_t last_ends_ = ~std::uint64_t{0};
  std::uint64_t last_spaces_ = 0;
  std::uint64_t last_closings_ = 0;
  std::uint64_t last_quoted_ = 0;
  std::uint64_t faults_ = 0;
  std::uint64_t content_ = 0;
  std::uint64_t quotes_ = 0;
  std::uint64_t non_ascii_ = 0;
};

// Whether RowSplitter would leave its letters as they are.
bool is_plain_utf8(std::string_view row) {
  const auto is_in_row = [row](std::string_view padding) {
    return row.find(padding) != std::string_view::npos;
  };
  return is_utf8(row) && std::ranges::none_of(RowSplitter::kInvisibleLetters, is_in_row);
}

bool allows_plain_rows(std::string_view delimiter) {
  return delimiter.size() == 1 && delimiter != " " && static_cast<signed char>(delimiter.front()) > 0;
}

}  // namespace

CellTable::CellTable(const RowLayout& layout)
    : layout_(layout), has_plain_rows_(allows_plain_rows(layout.delimiter) && layout.width > 0) {
  for (const std::vector<std::size_t>& places : layout.places) {
    for (const std::size_t place : places) {
      stride_ = std::max(stride_, place + 2);
    }
  }
}

void CellTable::clear() {
  text_size_ = kMargin;
  has_quotes_ = false;
  lines_.clear();
}

void CellTable::grow(std::size_t bounds, std::size_t bytes) {
  bounds_.resize(std::max(bounds_.size(), 2 * bounds));
  text_.resize(std::max(text_.size(), 2 * bytes));
}

inline std::uint32_t* CellTable::make_room(std::size_t bounds, std::size_t bytes) {
  const std::size_t first = lines_.size() * stride_;
  if (first + bounds > bounds_.size() || text_size_ + bytes > text_.size()) [[unlikely]] {
    grow(first + bounds, text_size_ + bytes);
  }
  return bounds_.data() + first;
}

inline bool CellTable::fits_layout(const std::uint32_t* bounds, std::size_t cells) const {
  const std::size_t most = layout_.padded_width;
  if (cells < layout_.width || (cells > most && bounds[cells] - bounds[most] != cells - most)) {
    return false;
  }
  return layout_.header.empty() || Column{text_.data(), bounds, 0, true}[0] != layout_.header.front();
}

std::size_t CellTable::add_plain_row(std::string_view text, Index line) {
  if (!has_plain_rows_) {
    return 0;
  }
  const auto delimiter = static_cast<signed char>(layout_.delimiter.front());
  const auto start = static_cast<std::uint32_t>(text_size_);
  const std::size_t reach = std::min(text.size(), DelimitedReader::kLongestRow);
  std::size_t cells = 0;
  RowScan scan;
  for (std::size_t offset = 0; offset + kChunk < reach && scan.is_plain(); offset += kChunk) {
    std::uint32_t* bounds = make_room(cells + kChunk + 1, offset + kChunk);
    std::memcpy(text_.data() + start + offset, text.data() + offset, kChunk);
    const Marks marks = marks_of(text.data() + offset, delimiter);
    const auto base = static_cast<std::uint32_t>(start + offset);
    for (std::uint64_t ends = scan.take(marks); ends != 0; ends &= ends - 1) {
      bounds[++cells] = base + std::countr_zero(ends);
    }
    if (marks.controls == 0) {
      continue;
    }
    bounds[0] = start - 1;
    const std::size_t size = bounds[cells] - start;
    const bool ends_line = text[size] == '\n' || text[size] == '\r';
    if (!ends_line || !scan.is_plain() || !scan.has_content() || !fits_layout(bounds, cells) ||
        !(scan.is_ascii() || is_plain_utf8(text.substr(0, size)))) {
      return 0;
    }
    has_quotes_ = has_quotes_ || scan.has_quotes();
    text_size_ += size + 1;
    lines_.push_back(line);
    return size + (text[size] == '\r' && text[size + 1] == '\n' ? 2 : 1);
  }
  return 0;
}

void CellTable::add_row(Cells cells, Index line) {
  cells = cells.first(stride_ - 1);
  std::size_t bytes = 0;
  for (const std::string_view cell : cells) {
    bytes += cell.size() + 3;
  }
  std::uint32_t* bound = make_room(stride_, bytes);
  char* end = text_.data() + text_size_;
  *bound = static_cast<std::uint32_t>(text_size_ - 1);
  // All get quotes, since some may begin with one.
  for (const std::string_view cell : cells) {
    *end++ = '"';
    end += cell.copy(end, cell.size());
    *end++ = '"';
    *++bound = static_cast<std::uint32_t>(end++ - text_.data());
  }
  has_quotes_ = true;
  text_size_ += bytes;
  lines_.push_back(line);
}

}  // namespace shoal
