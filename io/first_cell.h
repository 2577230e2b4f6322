// The first cell of some kind that a pass over files met, kept for a message.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "shoal/io/packed_text.h"
#include "shoal/io/text.h"

namespace shoal {

// Gives the file and line of the cell in hand.
using Locator = std::function<std::string()>;

struct FirstCell {
  std::string where;
  std::string cell;  // In quotes; empty until one is met.

  explicit operator bool() const { return !cell.empty(); }

  void offer(std::string_view text, const Locator& locate) {
    if (!*this) {
      *this = {locate(), excerpt(text)};
    }
  }

  void merge(const FirstCell& later) {
    if (!*this) {
      *this = later;
    }
  }

  void pack_into(std::string& packed) const {
    pack(packed, where);
    pack(packed, cell);
  }

  void unpack_from(std::string_view& packed) {
    where = unpack_text(packed);
    cell = unpack_text(packed);
  }
};

}  // namespace shoal
