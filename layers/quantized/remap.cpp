#include "shoal/layers/quantized/remap.h"

#include <algorithm>
#include <limits>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr Index kMostNarrow = std::numeric_limits<std::int32_t>::max();

// Half full, so that every search ends soon.
Index slots_for(Index rows) {
  return round_up(std::max<Index>(2 * rows, 1), 32);
}

}  // namespace

// `each_pair(add)` calls `add(key, row)`.
template <class Word, class Pairs>
void Remap::fill(Kind kind, Index size, const Pairs& each_pair) {
  std::vector<Word> words(kind == Kind::hash ? 2 * size : size, kNoRow);
  view_ = {IndexList::of(words.data()), size, kind};
  each_pair([&](Id key, Index row) {
    const Index place = kind == Kind::hash ? 2 * view_.slot_of(key) + 1 : key;
    require(words[place] == kNoRow, "the id {} has more than one row", key);
    words[place] = static_cast<Word>(row);
    if (kind == Kind::hash) {
      words[place - 1] = static_cast<Word>(key);
    }
  });
  words_.assign(std::as_bytes(std::span(words)));
  view_.entries.data = words_.data();
}

Remap Remap::of_pruned(Device& device, std::span<const Index> row_of_key, Kind kind, bool is_wide) {
  const auto each_pair = [&](const auto& add) {
    for (Index key = 0; key < count_of(row_of_key); ++key) {
      if (row_of_key[key] != kNoRow) {
        add(key, row_of_key[key]);
      }
    }
  };
  Index kept = 0;
  each_pair([&](Id key, Index row) {
    ++kept;
    is_wide = is_wide || std::max({key, std::abs(row), slots_for(kept)}) > kMostNarrow;
  });
  const Index size = kind == Kind::hash ? slots_for(kept) : count_of(row_of_key);
  Remap remap(device);
  is_wide ? remap.fill<std::int64_t>(kind, size, each_pair) : remap.fill<std::int32_t>(kind, size, each_pair);
  return remap;
}

Remap Remap::of_ids(Device& device, std::span<const Id> ids) {
  const auto each_pair = [&](const auto& add) {
    for (Index row = 0; row < count_of(ids); ++row) {
      add(ids[row], row);
    }
  };
  const auto [least, most] = ids.empty() ? std::ranges::minmax_result<Id>{} : std::ranges::minmax(ids);
  const Index slots = slots_for(count_of(ids));
  const bool is_wide = least < -kMostNarrow || std::max(most, slots) > kMostNarrow;
  const Kind kind = least >= 0 && most < 2 * slots ? Kind::array : Kind::hash;
  const Index size = kind == Kind::array ? most + 1 : slots;
  Remap remap(device);
  is_wide ? remap.fill<std::int64_t>(kind, size, each_pair) : remap.fill<std::int32_t>(kind, size, each_pair);
  return remap;
}

}  // namespace shoal
