#pragma once

#include "shoal/framework/atomic.h"
#include "shoal/layers/quantized/remap.h"
#include "shoal/layers/quantized/row_coding.h"

namespace shoal {

// What a call's bounds checks have found. Starts as zero bytes.
struct Violations {
  static constexpr Index kBeyond = Index{1} << 62;

  Index count;
  // Each of the first is less kBeyond, or 0 if there is none.
  Index first_bag;
  Index first_position;

  SHOAL_HOST_DEVICE void add(Index* first, Index place) {
    atomic_add(&count, Index{1});
    atomic_min(first, place - kBeyond);
  }
};

struct BoundsCheck {
  bool repairs = false;
  Violations* violations = nullptr;  // Optional.

  // A bad index reads row 0.
  SHOAL_HOST_DEVICE Index operator()(Index index, Index rows, Index position) const {
    if (!repairs || (index >= kNoRow && index < rows)) {
      return index;
    }
    if (violations != nullptr) {
      violations->add(&violations->first_position, position);
    }
    return 0;
  }
};

// Copies of some rows of several tables, in sets of a few lines.
struct CacheView {
  Index* keys = nullptr;  // Of each line, or kNoRow.
  std::byte* lines = nullptr;
  Index first_key = 0;  // That of one table's row 0.
  std::int32_t sets = 0;
  std::int32_t ways = 0;
  Index line_bytes = 0;

  SHOAL_HOST_DEVICE Index set_of(Index key) const { return static_cast<Index>(murmur64(key) % sets); }

  // kNoRow if it has none.
  SHOAL_HOST_DEVICE Index line_of(Index key) const {
    const Index first = set_of(key) * ways;
    Index found = kNoRow;
    for (Index line = first; line < first + ways; ++line) {
      found = keys[line] == key ? line : found;
    }
    return found;
  }
};

struct PackedView {
  const std::byte* data = nullptr;
  Index rows = 0;
  Index stride = 0;
  // Of a pruned table, the rows that it had. 0 if its remap takes any id, or if it has none.
  Index original_rows = 0;
  RowCoding coding;
  Remap::View remap;
  CacheView cache;

  // The stored row that an index means, or kNoRow.
  SHOAL_HOST_DEVICE Index row_of(Index index, const BoundsCheck& check = {}, Index position = 0) const {
    if (remap.kind != Remap::Kind::none) {
      index = remap(original_rows > 0 ? check(index, original_rows, position) : index);
    }
    return check(index, rows, position);
  }

  // Null for kNoRow. The cache is searched anew each time, so no prefetch can leave a lookup a stale line.
  SHOAL_HOST_DEVICE const std::byte* address_of(Index row) const {
    if (row == kNoRow) {
      return nullptr;
    }
    const Index line = cache.keys != nullptr ? cache.line_of(cache.first_key + row) : kNoRow;
    return line != kNoRow ? cache.lines + line * cache.line_bytes : data + row * stride;
  }
};

// Rows for inference. Once it is filled, any number of threads may read it.
class PackedTable {
 public:
  enum class Home : std::uint8_t {
    device,
    host,  // Pinned, for a GPU, which reads it over the bus.
  };

  static constexpr Index kMostDim = Index{1} << 20;
  static constexpr Index kOverread = 64;  // Kernels may read so far past the end of a row.

  // Row 0 starts so far after an aligned address, which puts its codes on 16 bytes. A row then touches no
  // more blocks of 64.
  static Index lead_of(const RowCoding& coding) { return is_integer(coding.precision) ? 12 : 0; }

  // The rows are zeros. Refuses a width that does not fill whole bytes.
  PackedTable(Device& device, RowCoding coding, Index rows, Index alignment, Home home = Home::device);

  // `packed` has whole rows without padding.
  void write(Index first_row, std::span<const std::byte> packed);
  // Copies the first `period` rows over all others.
  void repeat_first(Index period);

  // With `original_rows`, indices are row numbers from before pruning. Without, they are any ids.
  void set_remap(Remap remap, Index original_rows = 0);
  void set_cache(const CacheView& cache) { view_.cache = cache; }

  const PackedView& view() const { return view_; }

 private:
  Device& device_;
  Array<std::byte> on_device_;
  std::unique_ptr<Reservation> on_host_;
  std::byte* data_ = nullptr;
  Remap remap_;
  PackedView view_;
};

}  // namespace shoal
