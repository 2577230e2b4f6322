#include "shoal/framework/batch_builder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

Index capacity_class(Index tokens) {
  const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tokens)));
  return round_up(tokens, std::max<Index>(power / 16, 64));
}

// An array in a block, at the same offset on the host and on the device.
template <class T>
struct Part {
  Index offset = 0;
  Index count = 0;

  T* in(std::byte* block) const { return reinterpret_cast<T*>(block + offset); }
  const T* in(const std::byte* block) const { return reinterpret_cast<const T*>(block + offset); }

  template <class Source>
  void fill(std::byte* block, const std::vector<Source>& values, T rest) const {
    T* end = std::transform(values.begin(), values.end(), in(block),
                            [](Source value) { return static_cast<T>(value); });
    std::fill(end, in(block) + count, rest);
  }
};

// Lays out a block: what every batch has, and then the fields.
class BlockPlan {
 public:
  BlockPlan(Index samples, Index tokens)
      : facts_(add<StepFacts>(1)),
        offsets_(add<std::int32_t>(samples + 1)),
        tags_(add<std::int64_t>(tokens)) {}

  template <class T>
  Part<T> add(Index count) {
    const Part<T> part{bytes_, count};
    bytes_ = round_up(bytes_ + count * Index{sizeof(T)}, 256);
    return part;
  }

  Index bytes() const { return bytes_; }

  template <class Length>
  void write_samples(std::byte* host, const StepFacts& facts, Index first_sample,
                     const Length& length) const {
    std::memcpy(facts_.in(host), &facts, sizeof(facts));
    std::int32_t* offsets = offsets_.in(host);
    std::int64_t* tag = tags_.in(host);
    offsets[0] = 0;
    for (Index s = 0; s + 1 < offsets_.count; ++s) {
      offsets[s + 1] = static_cast<std::int32_t>(offsets[s] + length(s));
      for (Index position = 0; position < length(s); ++position) {
        *tag++ = Jagged::make_tag(first_sample + s, position);
      }
    }
    std::fill(tag, tags_.in(host) + tags_.count, Jagged::kPadding);
  }

  void point_at_samples(const std::byte* block, Index longest, Batch& batch) const {
    batch.facts = facts_.in(block);
    batch.jagged = {offsets_.count - 1, tags_.count, longest, offsets_.in(block), tags_.in(block)};
  }

 private:
  Index bytes_ = 0;
  Part<StepFacts> facts_;
  Part<std::int32_t> offsets_;
  Part<std::int64_t> tags_;
};

// Where one column of rows goes. The parts of other kinds are empty.
struct ColumnParts {
  ColumnParts(BlockPlan& plan, const RowColumn& column, Index tokens, Index capacity)
      : numbers(plan.add<float>(column.kind == Field::Kind::numbers ? tokens : 0)),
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

  Part<float> numbers;
  Part<std::int64_t> times;
  Part<std::int32_t> offsets;
  Part<Id> ids;
  Part<float> weights;
};

void note_times(const std::int64_t* times, Index count, Batch& batch) {
  if (count > 0) {
    const std::int64_t latest = *std::max_element(times, times + count);
    batch.latest_time = std::max(batch.latest_time.value_or(latest), latest);
  }
}

}  // namespace

BatchBuilder::BatchBuilder(Device& device, BatchSchema schema, bool round_tokens)
    : schema_(std::move(schema)), round_tokens_(round_tokens), bag_capacities_(schema_.fields.size()) {
  for (Turn& turn : turns_) {
    turn.uploader = device.make_uploader();
    turn.batch.fields.resize(schema_.fields.size());
    turn.batch.numbers.resize(schema_.fields.size());
    turn.batch.bags.resize(schema_.fields.size());
  }
}

BatchBuilder::Turn& BatchBuilder::begin_turn(const StepFacts& facts) {
  turn_ = 1 - turn_;
  Turn& turn = turns_[turn_];
  turn.batch.step = facts.step;
  turn.batch.latest_time.reset();
  return turn;
}

Index BatchBuilder::capacity_for(Index count, const char* noun) const {
  const Index capacity = round_tokens_ ? capacity_class(count) : count;
  require(capacity <= std::numeric_limits<std::int32_t>::max(),
          "a rank would hold {} {}, and the limit is 2^31; lower train.batch_size", capacity, noun);
  return capacity;
}

const Batch& BatchBuilder::build(std::span<const SampleView> samples, Index first_sample,
                                 const StepFacts& facts) {
  ensure(schema_.fields.size() <= SampleView::kMostFields, "a batch has too many fields");
  Index live = 0;
  for (const SampleView& sample : samples) {
    ensure(sample.length <= schema_.longest_sequence, "a sequence is longer than its schema allows");
    live += sample.length;
  }
  const Index tokens = capacity_for(live, "tokens");
  BlockPlan plan(count_of(samples), tokens);
  std::array<Part<std::int64_t>, SampleView::kMostFields> parts;
  for (std::size_t field = 0; field < schema_.fields.size(); ++field) {
    parts[field] = plan.add<std::int64_t>(tokens);
  }

  auto& [uploader, batch] = begin_turn(facts);
  std::byte* host = uploader->stage(plan.bytes());
  plan.write_samples(host, facts, first_sample, [&](Index s) { return samples[s].length; });
  for (std::size_t field = 0; field < schema_.fields.size(); ++field) {
    std::int64_t* next = parts[field].in(host);
    for (const SampleView& sample : samples) {
      next = std::copy_n(sample.fields[field], sample.length, next);
    }
    std::fill_n(next, tokens - live, 0);
    if (schema_.fields[field].kind == Field::Kind::times) {
      note_times(parts[field].in(host), live, batch);
    }
  }

  const std::byte* block = uploader->send();
  plan.point_at_samples(block, schema_.longest_sequence, batch);
  for (std::size_t field = 0; field < schema_.fields.size(); ++field) {
    batch.fields[field] = parts[field].in(block);
  }
  return batch;
}

const Batch& BatchBuilder::build(const RowBlock& rows, Index first_sample, const StepFacts& facts) {
  ensure(rows.columns.size() == schema_.fields.size(), "the rows do not fit their schema");
  const Index tokens = capacity_for(rows.rows, "rows");
  BlockPlan plan(rows.rows, tokens);
  std::vector<ColumnParts> parts;
  parts.reserve(rows.columns.size());
  for (std::size_t field = 0; field < rows.columns.size(); ++field) {
    const Index needed = capacity_for(count_of(rows.columns[field].ids), "ids of one column");
    bag_capacities_[field] = round_tokens_ ? std::max(bag_capacities_[field], needed) : needed;
    parts.emplace_back(plan, rows.columns[field], tokens, bag_capacities_[field]);
  }

  auto& [uploader, batch] = begin_turn(facts);
  std::byte* host = uploader->stage(plan.bytes());
  plan.write_samples(host, facts, first_sample, [](Index /*sample*/) { return Index{1}; });
  for (std::size_t field = 0; field < parts.size(); ++field) {
    const RowColumn& column = rows.columns[field];
    parts[field].write(host, column);
    note_times(column.times.data(), count_of(column.times), batch);
  }

  const std::byte* block = uploader->send();
  plan.point_at_samples(block, schema_.longest_sequence, batch);
  for (std::size_t field = 0; field < parts.size(); ++field) {
    const RowColumn& column = rows.columns[field];
    const ColumnParts& part = parts[field];
    if (column.kind == Field::Kind::numbers) {
      batch.numbers[field] = part.numbers.in(block);
    } else if (column.kind == Field::Kind::times) {
      batch.fields[field] = part.times.in(block);
    } else {
      batch.bags[field] = {part.offsets.in(block), part.ids.in(block),
                           column.weighted ? part.weights.in(block) : nullptr, part.ids.count};
    }
  }
  return batch;
}

}  // namespace shoal
