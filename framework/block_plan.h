// Where the arrays of a batch lie in its one block of memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "shoal/framework/batch.h"
#include "shoal/framework/batch_share.h"
#include "shoal/framework/row_block.h"

namespace shoal {

// An array in a block, at the same offset on the host and on the device.
template <class T>
struct BlockPart {
  Index offset = 0;
  Index count = 0;

  T* in(std::byte* block) const { return reinterpret_cast<T*>(block + offset); }
  const T* in(const std::byte* block) const { return reinterpret_cast<const T*>(block + offset); }

  template <class Values>
  void fill(std::byte* block, const Values& values, T rest) const {
    T* end = std::transform(values.begin(), values.end(), in(block),
                            [](auto value) { return static_cast<T>(value); });
    std::fill(end, in(block) + count, rest);
  }
};

// Lays out a block: what every batch has, the facts first, and then the fields.
class BlockPlan {
 public:
  BlockPlan(Index samples, Index tokens)
      : facts_(add<StepFacts>(1)),
        offsets_(add<std::int32_t>(samples + 1)),
        tags_(add<std::int64_t>(tokens)) {}

  template <class T>
  BlockPart<T> add(Index count) {
    const BlockPart<T> part{bytes_, count};
    bytes_ = round_up(bytes_ + count * Index{sizeof(T)}, 256);
    return part;
  }

  Index bytes() const { return bytes_; }

  // Returns the slices, but for their entries.
  template <class Length>
  std::vector<BatchSlice> write_samples(std::byte* host, const BatchShare& share,
                                        const Length& length) const {
    std::int32_t* offsets = offsets_.in(host);
    std::int64_t* tag = tags_.in(host);
    offsets[0] = 0;
    Index sample = 0;
    std::vector<BatchSlice> slices;
    for (const auto& [micro_batch, mine] : share.parts()) {
      const Index first = sample;
      for (Index seat = mine.begin; seat < mine.end; ++seat, ++sample) {
        const Index place = share.place_of(seat);
        offsets[sample + 1] = static_cast<std::int32_t>(offsets[sample] + length(sample));
        for (Index position = 0; position < length(sample); ++position) {
          *tag++ = Jagged::make_tag(place, position);
        }
      }
      slices.push_back({micro_batch, mine, {first, sample}, {offsets[first], offsets[sample]}});
    }
    std::fill(tag, tags_.in(host) + tags_.count, Jagged::kPadding);
    slices.back().tokens.end = tags_.count;
    return slices;
  }

  void point_at_samples(const std::byte* block, Index longest, Batch& batch) const {
    batch.facts = facts_.in(block);
    batch.jagged = {offsets_.count - 1, tags_.count, longest, offsets_.in(block), tags_.in(block)};
  }

 private:
  Index bytes_ = 0;
  BlockPart<StepFacts> facts_;
  BlockPart<std::int32_t> offsets_;
  BlockPart<std::int64_t> tags_;
};

// Where one column of rows goes. The parts of other kinds are empty.
struct ColumnParts {
  ColumnParts(BlockPlan& plan, const RowColumn& column, Index tokens, Index capacity)
      : numbers(plan.add<float>(column.kind == Field::Kind::numbers ? tokens * column.width : 0)),
        times(plan.add<std::int64_t>(column.kind == Field::Kind::times ? tokens : 0)),
        offsets(plan.add<std::int32_t>(column.kind == Field::Kind::bags ? tokens + 1 : 0)),
        ids(plan.add<Id>(capacity)),
        weights(plan.add<float>(column.weighted ? capacity : 0)) {}

  void write(std::byte* host, const RowColumn& column) const {
    numbers.fill(host, column.numbers, 0);
    times.fill(host, column.times, 0);
    if (column.kind == Field::Kind::bags) {
      offsets.fill(host, column.offsets, static_cast<std::int32_t>(column.ids.size()));
      ids.fill(host, column.ids, 0);
      weights.fill(host, column.weights, 0);
    }
  }

  void mark_entries(const std::byte* host, std::size_t field, std::vector<BatchSlice>& slices) const {
    if (offsets.count == 0) {
      return;
    }
    for (BatchSlice& slice : slices) {
      slice.entries[field] = {offsets.in(host)[slice.tokens.begin], offsets.in(host)[slice.tokens.end]};
    }
    slices.back().entries[field].end = ids.count;
  }

  void point_at(const std::byte* block, const RowColumn& column, std::size_t field, Batch& batch) const {
    if (column.kind == Field::Kind::numbers) {
      batch.numbers[field] = numbers.in(block);
    } else if (column.kind == Field::Kind::times) {
      batch.fields[field] = times.in(block);
    } else {
      batch.bags[field] = {offsets.in(block), ids.in(block), column.weighted ? weights.in(block) : nullptr,
                           ids.count};
    }
  }

  BlockPart<float> numbers;
  BlockPart<std::int64_t> times;
  BlockPart<std::int32_t> offsets;
  BlockPart<Id> ids;
  BlockPart<float> weights;
};

}  // namespace shoal
