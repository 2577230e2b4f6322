#include "shoal/io/cell_table.h"

#include <algorithm>
#include <bit>
#include <cstring>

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
  std::uint64_t stops = 0;  // Line breaks, and what no plain row has: quotes, controls and non-ASCII bytes.
};

Marks marks_of(const char* chunk, signed char delimiter) {
  Marks marks;
  for (std::size_t first = 0; first < kChunk; first += sizeof(Bytes)) {
    Bytes bytes;
    std::memcpy(&bytes, chunk + first, sizeof(Bytes));
    marks.delimiters |= bits_of(bytes == delimiter) << first;
    marks.spaces |= bits_of(bytes == ' ') << first;
    marks.stops |= bits_of((bytes < ' ') | (bytes == '"')) << first;
  }
  marks.stops &= ~marks.delimiters;
  return marks;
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
  lines_.clear();
}

inline std::uint32_t* CellTable::make_room(std::size_t bounds, std::size_t bytes) {
  const std::size_t first = lines_.size() * stride_;
  if (first + bounds > bounds_.size()) {
    bounds_.resize(2 * (first + bounds));
  }
  if (text_size_ + bytes > text_.size()) {
    text_.resize(2 * (text_size_ + bytes));
  }
  return bounds_.data() + first;
}

inline bool CellTable::fits_layout(const std::uint32_t* bounds, std::size_t cells) const {
  const auto are_empty_from = [&](std::size_t cell) {
    return bounds[cells] - bounds[cell] == cells - cell;
  };
  const std::size_t most = layout_.padded_width;
  if (cells < layout_.width || (cells > most && !are_empty_from(most)) || are_empty_from(0)) {
    return false;
  }
  return layout_.header.empty() || Column{text_.data(), bounds, 0}[0] != layout_.header.front();
}

std::size_t CellTable::add_plain_row(std::string_view text, Index line) {
  if (!has_plain_rows_) {
    return 0;
  }
  const auto delimiter = static_cast<signed char>(layout_.delimiter.front());
  const auto start = static_cast<std::uint32_t>(text_size_);
  const std::size_t reach = std::min(text.size(), DelimitedReader::kLongestRow);
  std::size_t cells = 0;
  std::uint64_t follows_end = 1;  // Whether the byte before the chunk ends a cell, and whether it is a space.
  std::uint64_t follows_space = 0;
  for (std::size_t offset = 0; offset + kChunk < reach; offset += kChunk) {
    std::uint32_t* bounds = make_room(cells + kChunk + 1, offset + kChunk);
    std::memcpy(text_.data() + start + offset, text.data() + offset, kChunk);
    const Marks marks = marks_of(text.data() + offset, delimiter);
    const std::uint64_t in_row = marks.stops ^ (marks.stops - 1);  // Up to the first stop, and with it.
    const std::uint64_t ends = (marks.delimiters | marks.stops) & in_row;
    const std::uint64_t spaces = marks.spaces & in_row;
    if (((spaces & (ends << 1U | follows_end)) | (ends & (spaces << 1U | follows_space))) != 0) {
      return 0;
    }
    follows_end = ends >> (kChunk - 1);
    follows_space = spaces >> (kChunk - 1);
    const auto base = static_cast<std::uint32_t>(start + offset);
    for (std::uint64_t left = ends; left != 0; left &= left - 1) {
      bounds[++cells] = base + std::countr_zero(left);
    }
    if (marks.stops != 0) {
      bounds[0] = start - 1;
      const std::size_t size = bounds[cells] - start;
      if ((text[size] != '\n' && text[size] != '\r') || !fits_layout(bounds, cells)) {
        return 0;
      }
      text_size_ += size + 1;
      lines_.push_back(line);
      return size + (text[size] == '\r' && text[size + 1] == '\n' ? 2 : 1);
    }
  }
  return 0;
}

void CellTable::add_row(Cells cells, Index line) {
  cells = cells.first(stride_ - 1);
  std::size_t bytes = cells.size();
  for (const std::string_view cell : cells) {
    bytes += cell.size();
  }
  std::uint32_t* bound = make_room(stride_, bytes);
  *bound = static_cast<std::uint32_t>(text_size_ - 1);
  for (const std::string_view cell : cells) {
    text_size_ += cell.copy(text_.data() + text_size_, cell.size());
    *++bound = static_cast<std::uint32_t>(text_size_++);
  }
  lines_.push_back(line);
}

}  // namespace shoal
