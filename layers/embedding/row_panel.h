// What the portable kernels that gather and sum rows are made of.
#pragma once

#include "shoal/framework/lanes.h"
#include "shoal/framework/rows.h"

namespace shoal {

// A running sum of some columns of rows. Each worker holds the columns that fall to it.
class RowPanel {
 public:
  static constexpr int kWidth = 256;

  SHOAL_HOST_DEVICE RowPanel(Index left, Index row_width, Lanes lanes)
      : left_(left), width_(smaller<Index>(kWidth, row_width - left)), lanes_(lanes) {
    lanes_.each(width_, [&](Index c) { sums_[c / Lanes::kCount] = 0; });
  }

  // `row` has the type of `kind`.
  SHOAL_HOST_DEVICE void add(const Rows& kind, std::byte* row, float weight) {
    kind.with_elements(row, [&](const auto* elements) {
      lanes_.each(width_, [&](Index c) { sums_[c / Lanes::kCount] += weight * widen(elements[left_ + c]); });
    });
  }

  SHOAL_HOST_DEVICE void store(const Rows& to, Index row, float factor = 1) const {
    to.with_elements(to.at(row), [&](auto* elements) {
      lanes_.each(width_, [&](Index c) { narrow(factor * sums_[c / Lanes::kCount], elements[left_ + c]); });
    });
  }

 private:
  Index left_;
  Index width_;
  Lanes lanes_;
  float sums_[kWidth / Lanes::kCount];
};

// Starts a row on its way to a CPU's cache. A GPU has other threads to run meanwhile.
SHOAL_HOST_DEVICE void prefetch_row([[maybe_unused]] const void* row, [[maybe_unused]] Index bytes) {
#ifndef __CUDA_ARCH__
  constexpr Index kLine = 64;
  constexpr Index kMostBytes = 1024;  // The hardware follows a longer row by itself.
  for (Index offset = 0; offset < smaller(bytes, kMostBytes); offset += kLine) {
    __builtin_prefetch(static_cast<const std::byte*>(row) + offset);
  }
#endif
}

}  // namespace shoal
