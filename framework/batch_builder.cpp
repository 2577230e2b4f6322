#include "shoal/framework/batch_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "shoal/framework/block_plan.h"
#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"

namespace shoal {
namespace {

Index capacity_class(Index tokens) {
  const auto power = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tokens)));
  return round_up(tokens, std::max<Index>(power / 16, 64));
}

void note_times(const std::int64_t* times, Index count, Batch& batch) {
  if (count > 0) {
    const std::int64_t latest = *std::max_element(times, times + count);
    batch.latest_time = std::max(batch.latest_time.value_or(latest), latest);
  }
}

std::int64_t* copy_field(SampleView sample, std::size_t field, std::int64_t* to) {
  const std::int64_t* from = sample.fields[field];
  for (Index i = 0; i < sample.length; ++i) {
    to[i] = from[i * sample.stride];
  }
  return to + sample.length;
}

Outline outline_of(std::span<const SampleView> samples, bool has_targets) {
  Outline outline{{0}};
  for (const SampleView& sample : samples) {
    outline.offsets.push_back(static_cast<std::int32_t>(outline.offsets.back() + sample.length));
    if (has_targets) {
      outline.targets.push_back(static_cast<std::int32_t>(sample.targets));
    }
  }
  return outline;
}

void move_pointers(Batch& batch, const std::byte* from, const std::byte* to) {
  const auto move = [&]<class T>(const T*& pointer) {
    if (pointer != nullptr) {
      pointer = reinterpret_cast<const T*>(to + (reinterpret_cast<const std::byte*>(pointer) - from));
    }
  };
  move(batch.facts);
  move(batch.jagged.offsets);
  move(batch.jagged.tags);
  move(batch.jagged.targets);
  move(batch.drawn_targets);
  std::ranges::for_each(batch.fields, move);
  std::ranges::for_each(batch.numbers, move);
  for (Bags& bags : batch.bags) {
    move(bags.offsets);
    move(bags.ids);
    move(bags.weights);
  }
}

}  // namespace

struct BatchBuilder::Layout {
  Index live = 0;  // Tokens that are not padding.
  Index tokens = 0;
  BlockPlan plan;
  std::vector<BlockPart<std::int64_t>> sequences;
  std::vector<ColumnParts> columns;
  BlockPart<std::int32_t> targets;
  BlockPart<Id> drawn_targets;
  bool bags_fit = true;
};

BatchBuilder::BatchBuilder(Device& device, BatchSchema schema, bool round_tokens)
    : schema_(std::move(schema)),
      round_tokens_(round_tokens),
      bag_capacities_(schema_.fields.size()),
      own_(device) {
  for (Turn& turn : turns_) {
    turn.uploader = make_uploader(device);
  }
}

Index BatchBuilder::capacity_for(Index count, const char* noun) const {
  const Index capacity = round_tokens_ ? capacity_class(count) : count;
  require(capacity <= std::numeric_limits<std::int32_t>::max(),
          "a rank would hold {} {}, and the limit is 2^31; lower train.batch_size", capacity, noun);
  return capacity;
}

const Batch& BatchBuilder::build(std::span<const SampleView> samples, const BatchShare& share,
                                 const StepFacts& facts, const RowBlock& features,
                                 const BatchExtras& extras) {
  make_room(samples, features, share, extras);
  prepare(own_);
  ensure(pack(samples, features, share, extras, own_), "a batch does not fit the room that was made for it");
  return send(own_, facts);
}

const Batch& BatchBuilder::build(const RowBlock& rows, const BatchShare& share, const StepFacts& facts) {
  return build({}, share, facts, rows);
}

bool BatchBuilder::pack(const RowBlock& rows, const BatchShare& share, PackedBatch& packed) const {
  return pack({}, rows, share, {}, packed);
}

void BatchBuilder::make_room(const RowBlock& rows, const BatchShare& share) {
  make_room({}, rows, share, {});
}

BatchBuilder::Layout BatchBuilder::lay_out(std::span<const SampleView> samples, const RowBlock& rows,
                                           const BatchShare& share, const BatchExtras& extras,
                                           const std::vector<Index>& bag_capacities) const {
  ensure((samples.empty() ? rows.rows : count_of(samples)) == share.samples(),
         "the samples are not this rank's share");
  const std::size_t sequence_fields = schema_.fields.size() - rows.columns.size();
  ensure(sequence_fields <= SampleView::kMostFields, "a batch has too many fields");
  Index live = samples.empty() ? rows.rows : 0;
  for (const SampleView& sample : samples) {
    ensure(sample.length <= schema_.longest_sequence, "a sequence is longer than its schema allows");
    live += sample.length;
  }
  const Index tokens = capacity_for(live, sequence_fields > 0 ? "tokens" : "rows");
  Layout layout{live, tokens, BlockPlan(share.samples(), tokens)};
  for (std::size_t field = 0; field < sequence_fields; ++field) {
    layout.sequences.push_back(layout.plan.add<std::int64_t>(tokens));
  }
  layout.targets = layout.plan.add<std::int32_t>(schema_.has_candidates() ? share.samples() : 0);
  layout.drawn_targets = layout.plan.add<Id>(count_of(extras.drawn_targets));
  layout.columns.reserve(rows.columns.size());
  for (const RowColumn& column : rows.columns) {
    const Index needed = capacity_for(count_of(column.ids), "ids of one column");
    const Index capacity = round_tokens_ ? bag_capacities[sequence_fields + layout.columns.size()] : needed;
    layout.bags_fit = layout.bags_fit && needed <= capacity;
    layout.columns.emplace_back(layout.plan, column, tokens, capacity);
  }
  return layout;
}

void BatchBuilder::make_room(std::span<const SampleView> samples, const RowBlock& rows,
                             const BatchShare& share, const BatchExtras& extras) {
  std::size_t field = schema_.fields.size() - rows.columns.size();
  for (const RowColumn& column : rows.columns) {
    Index& capacity = bag_capacities_[field++];
    const Index ids = count_of(column.ids);
    if (ids > capacity) {
      // Each growth costs a new recording, so it allows for chance. But single ids never outnumber their
      // rows.
      const Index roomy = ids + 3 * static_cast<Index>(std::sqrt(ids));
      capacity = capacity_for(ids <= rows.rows ? std::min(roomy, rows.rows) : roomy, "ids of one column");
    }
  }
  const Index bytes = lay_out(samples, rows, share, extras, bag_capacities_).plan.bytes();
  if (bytes > block_bytes_) {
    block_bytes_ = bytes + bytes / 4;
  }
}

void BatchBuilder::prepare(PackedBatch& packed) const {
  packed.block.reserve(block_bytes_);
  packed.bag_capacities = bag_capacities_;
}

bool BatchBuilder::pack(std::span<const SampleView> samples, const RowBlock& rows, const BatchShare& share,
                        const BatchExtras& extras, PackedBatch& packed) const {
  const Layout layout = lay_out(samples, rows, share, extras, packed.bag_capacities);
  if (!layout.bags_fit || layout.plan.bytes() > packed.block.capacity()) {
    return false;
  }
  packed.bytes = layout.plan.bytes();
  std::byte* host = packed.block.data();
  Batch& batch = packed.batch;
  batch.latest_time.reset();
  batch.fields.resize(schema_.fields.size());
  batch.numbers.resize(schema_.fields.size());
  batch.bags.resize(schema_.fields.size());
  batch.slices = layout.plan.write_samples(
      host, share, [&](Index sample) { return samples.empty() ? Index{1} : samples[sample].length; });
  layout.plan.point_at_samples(host, schema_.longest_sequence, batch);
  batch.outline = outline_of(samples, schema_.has_candidates());
  batch.outline.padding = layout.tokens - layout.live;
  layout.targets.fill(host, batch.outline.targets, 0);
  batch.jagged.targets = schema_.has_candidates() ? layout.targets.in(host) : nullptr;
  layout.drawn_targets.fill(host, extras.drawn_targets, 0);
  batch.drawn_targets = layout.drawn_targets.in(host);
  batch.assembled = extras.assembled;
  batch.candidates = extras.candidates;
  for (BatchSlice& slice : batch.slices) {
    slice.entries.resize(schema_.fields.size());
  }
  std::size_t field = 0;
  for (const BlockPart<std::int64_t>& sequence : layout.sequences) {
    std::int64_t* next = sequence.in(host);
    for (const SampleView& sample : samples) {
      next = copy_field(sample, field, next);
    }
    std::fill_n(next, layout.tokens - layout.live, 0);
    if (schema_.fields[field].kind == Field::Kind::times) {
      note_times(sequence.in(host), layout.live, batch);
    }
    batch.fields[field++] = sequence.in(host);
  }
  for (std::size_t c = 0; c < layout.columns.size(); ++c, ++field) {
    layout.columns[c].write(host, rows.columns[c]);
    layout.columns[c].mark_entries(host, field, batch.slices);
    layout.columns[c].point_at(host, rows.columns[c], field, batch);
    note_times(rows.columns[c].times.data(), count_of(rows.columns[c].times), batch);
  }
  return true;
}

const Batch& BatchBuilder::send(PackedBatch& packed, const StepFacts& facts) {
  check_interruption();
  turn_ = 1 - turn_;
  auto& [uploader, batch] = turns_[turn_];
  std::swap(batch, packed.batch);
  batch.step = facts.step;
  std::byte* host = packed.block.data();
  std::memcpy(host, &facts, sizeof(facts));
  move_pointers(batch, host, uploader->send(packed.block, packed.bytes));
  return batch;
}

}  // namespace shoal
