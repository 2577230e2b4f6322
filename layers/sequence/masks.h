// Which rows of a sequence attend to which. `sees` is the definition, and the reference kernels use it.
// `keys_of` and `queries_of` give the same as a few spans, so that tuned kernels can skip the rest. A row
// past the sequence's end sees nothing.
#pragma once

#include <array>

#include "shoal/framework/scalar.h"

namespace shoal {

// Positions from `begin` up to `end`.
struct TokenSpan {
  std::int32_t begin = 0;
  std::int32_t end = 0;

  SHOAL_HOST_DEVICE std::int32_t size() const { return end - begin; }
  SHOAL_HOST_DEVICE bool empty() const { return end <= begin; }
  SHOAL_HOST_DEVICE bool has(std::int32_t position) const { return begin <= position && position < end; }
  SHOAL_HOST_DEVICE bool holds(TokenSpan other) const { return begin <= other.begin && other.end <= end; }
  SHOAL_HOST_DEVICE bool overlaps(TokenSpan other) const {
    return larger(begin, other.begin) < smaller(end, other.end);
  }

  // The least span that holds both.
  SHOAL_HOST_DEVICE TokenSpan with(TokenSpan other) const {
    if (empty() || other.empty()) {
      return empty() ? other : *this;
    }
    return {smaller(begin, other.begin), larger(end, other.end)};
  }
};

// The union of some spans, which may be empty or overlap.
template <std::size_t kCount>
struct Spans {
  std::array<TokenSpan, kCount> spans{};

  SHOAL_HOST_DEVICE bool has(std::int32_t position) const {
    bool found = false;
    for (const TokenSpan& span : spans) {
      found |= span.has(position);
    }
    return found;
  }

  SHOAL_HOST_DEVICE bool overlaps(TokenSpan other) const {
    bool found = false;
    for (const TokenSpan& span : spans) {
      found |= span.overlaps(other);
    }
    return found;
  }

  SHOAL_HOST_DEVICE TokenSpan hull() const {
    TokenSpan all;
    for (const TokenSpan& span : spans) {
      all = all.with(span);
    }
    return all;
  }
};

#ifdef __CUDACC__
// Of the spans of all its lanes.
__device__ inline TokenSpan hull_in_warp(TokenSpan mine) {
  const int end = __reduce_max_sync(~0U, mine.empty() ? 0 : mine.end);
  return {__reduce_min_sync(~0U, mine.empty() ? end : mine.begin), end};
}
#endif

struct CausalMask {
  std::int32_t length = 0;

  SHOAL_HOST_DEVICE static bool sees(std::int32_t query, std::int32_t key) { return key <= query; }
  SHOAL_HOST_DEVICE Spans<1> keys_of(std::int32_t query) const {
    return {{TokenSpan{0, query < length ? query + 1 : 0}}};
  }
  SHOAL_HOST_DEVICE Spans<1> queries_of(std::int32_t key) const { return {{TokenSpan{key, length}}}; }
};

// 0 turns each number off.
struct MaskRule {
  bool causal = true;
  std::int32_t window = 0;      // A row sees itself and so many places before it.
  std::int32_t contextual = 0;  // So many first rows see all but the targets, later rows included.
  std::int32_t full_tail = 0;   // So many last rows of the history, and the targets, ignore the window.
};

// Each row has a place: 0 for all contextual rows, one more for each row of the history, and the last one for
// all targets. Apart from the contextual ones, rows of one place do not see each other.
struct SequenceMask {
  MaskRule rule;
  std::int32_t length;
  std::int32_t shift;       // Of a history row's place from its position.
  std::int32_t last_place;  // The targets'.

  // Counts that do not fit the sequence are cut to it.
  SHOAL_HOST_DEVICE SequenceMask(const MaskRule& of_batch, std::int32_t rows, std::int32_t targets)
      : rule(of_batch),
        length(rows),
        shift(larger(smaller(rule.contextual, rows) - 1, 0)),
        last_place(larger(rows - shift - larger(targets, 0), rule.contextual > 0 ? 1 : 0)) {}

  SHOAL_HOST_DEVICE bool sees(std::int32_t query, std::int32_t key) const {
    const std::int32_t place = place_of(query);
    const std::int32_t ahead = place - place_of(key);
    const std::int32_t distance = rule.causal ? ahead : larger(ahead, -ahead);
    const bool is_in_reach = rule.window == 0 || distance <= rule.window || is_in_tail(place);
    const bool by_context = rule.contextual > 0 && place == 0 && place_of(key) < last_place;
    return query == key || (distance > 0 && is_in_reach) || by_context;
  }

  // The last span is the row itself, here and below.
  SHOAL_HOST_DEVICE Spans<2> keys_of(std::int32_t query) const {
    if (query >= length) {
      return {};
    }
    const std::int32_t place = place_of(query);
    const std::int32_t reach = is_in_tail(place) ? length : window();
    std::int32_t end = rule.causal || place == last_place ? place : place + reach + 1;
    if (rule.contextual > 0 && place == 0) {
      end = larger(end, last_place);
    }
    return {{rows_of(place - reach, end), TokenSpan{query, query + 1}}};
  }

  // Those in reach, those of the tail, and the contextual ones.
  SHOAL_HOST_DEVICE Spans<4> queries_of(std::int32_t key) const {
    if (key >= length) {
      return {};
    }
    const std::int32_t place = place_of(key);
    const std::int32_t first = rule.causal ? place + 1 : 0;
    const std::int32_t end = place == last_place ? last_place : last_place + 1;
    const bool has_tail = rule.window > 0 && rule.full_tail > 0;
    return {{rows_of(larger(first, place - window()), smaller(end, place + window() + 1)),
             has_tail ? rows_of(larger(first, last_place - rule.full_tail), end) : TokenSpan{},
             rule.contextual > 0 && place < last_place ? rows_of(0, 1) : TokenSpan{},
             TokenSpan{key, key + 1}}};
  }

 private:
  SHOAL_HOST_DEVICE std::int32_t place_of(std::int32_t row) const {
    return smaller(larger(row - shift, 0), last_place);
  }

  SHOAL_HOST_DEVICE std::int32_t window() const { return rule.window > 0 ? rule.window : length; }

  SHOAL_HOST_DEVICE bool is_in_tail(std::int32_t place) const {
    return rule.full_tail > 0 && place >= last_place - rule.full_tail;
  }

  SHOAL_HOST_DEVICE std::int32_t first_row_from(std::int32_t place) const {
    if (place <= 0) {
      return 0;
    }
    return place > last_place ? length : smaller(place + shift, length);
  }

  SHOAL_HOST_DEVICE TokenSpan rows_of(std::int32_t first_place, std::int32_t end_place) const {
    return {first_row_from(first_place), first_row_from(end_place)};
  }
};

}  // namespace shoal
