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

}  // namespace

BatchBuilder::BatchBuilder(Device& device, BatchSchema schema, bool round_tokens)
    : schema_(std::move(schema)), round_tokens_(round_tokens), uploader_(device.make_uploader()) {
  ensure(schema_.fields.size() <= SampleView::kMostFields, "a batch has too many fields");
  batch_.fields.resize(schema_.fields.size());
}

const Batch& BatchBuilder::build(std::span<const SampleView> samples, Index first_sample,
                                 const StepFacts& facts) {
  Index live = 0;
  for (const SampleView& sample : samples) {
    ensure(sample.length <= schema_.longest_sequence, "a sequence is longer than its schema allows");
    live += sample.length;
  }
  const Index tokens = round_tokens_ ? capacity_class(live) : live;
  require(tokens <= std::numeric_limits<std::int32_t>::max(),
          "a rank would hold {} tokens, and the limit is 2^31; lower train.batch_size", tokens);

  // The block holds the facts, the offsets, the tags and then each field.
  const Index offsets_at = sizeof(StepFacts);
  const Index tags_at = round_up(offsets_at + (count_of(samples) + 1) * 4, 256);
  const Index columns = 1 + count_of(schema_.fields);
  std::byte* host = uploader_->stage(tags_at + columns * tokens * 8);
  std::memcpy(host, &facts, sizeof(facts));
  auto* offsets = reinterpret_cast<std::int32_t*>(host + offsets_at);
  auto* tags = reinterpret_cast<std::int64_t*>(host + tags_at);

  offsets[0] = 0;
  for (Index s = 0; s < count_of(samples); ++s) {
    const SampleView& sample = samples[s];
    const Index begin = offsets[s];
    offsets[s + 1] = static_cast<std::int32_t>(begin + sample.length);
    for (Index position = 0; position < sample.length; ++position) {
      tags[begin + position] = Jagged::make_tag(first_sample + s, position);
    }
    for (Index column = 1; column < columns; ++column) {
      std::copy_n(sample.fields[column - 1], sample.length, tags + column * tokens + begin);
    }
  }
  for (Index column = 0; column < columns; ++column) {
    std::fill_n(tags + column * tokens + live, tokens - live, column == 0 ? Jagged::kPadding : 0);
  }

  const std::byte* block = uploader_->send();
  const auto* device_tags = reinterpret_cast<const std::int64_t*>(block + tags_at);
  batch_.facts = reinterpret_cast<const StepFacts*>(block);
  batch_.jagged = {count_of(samples), tokens, schema_.longest_sequence,
                   reinterpret_cast<const std::int32_t*>(block + offsets_at), device_tags};
  for (Index column = 1; column < columns; ++column) {
    batch_.fields[column - 1] = device_tags + column * tokens;
  }
  return batch_;
}

}  // namespace shoal
