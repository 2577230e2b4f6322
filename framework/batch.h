// What a graph sees of its input: this rank's whole samples of one global batch, on the device.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/framework/extent.h"

namespace shoal {

// A column of the input. Each token has one id, one time, `width` numbers, or a bag of ids.
struct Field {
  enum class Kind : std::uint8_t { ids, times, numbers, bags };
  // What numbers are known to be: 0 or 1 for a label, and not negative for a weight.
  enum class Role : std::uint8_t { feature, label, weight };

  std::string name;
  Kind kind = Kind::ids;
  Index width = 1;
  Role role = Role::feature;
  std::string group;      // Optional: a name under which layers read this field and its neighbours together.
  bool has_lists = true;  // Of bags: false if none has more than one id.
  bool is_outcome = false;  // Candidates show it only in View::candidates.
};

// What all batches of a job have in common.
struct BatchSchema {
  std::vector<Field> fields;
  Index longest_sequence = 0;
  Index most_candidates = 0;  // Of a sequence that ends in candidates to rank.

  bool has_candidates() const { return most_candidates > 0; }
  bool has(Field::Kind kind) const {
    return std::any_of(fields.begin(), fields.end(),
                       [kind](const Field& field) { return field.kind == kind; });
  }
  bool has_times() const { return has(Field::Kind::times); }
  // Of an event log. Rows keep their ids in bags.
  bool has_sequences() const { return has(Field::Kind::ids); }
};

// What changes with every step. It lives on the device, so that a recorded step can be replayed.
struct StepFacts {
  std::int64_t step = 0;
  float inverse_tokens = 0;  // Of the global batch.
};

// Sequences back to back. `tokens` may be rounded up to a capacity, so that few shapes occur; the rows
// past the last sequence are padding, whose activations are finite and whose gradients are zero.
struct Jagged {
  static constexpr std::int64_t kPadding = -1;

  Index samples = 0;
  Index tokens = 0;
  Index longest = 0;                      // No sequence is longer.
  const std::int32_t* offsets = nullptr;  // [samples + 1]
  const std::int64_t* tags = nullptr;     // [tokens]; the same for a token on any number of ranks.
  const std::int32_t* targets = nullptr;  // [samples]; optional. So many last tokens are candidates.

  static constexpr std::int64_t make_tag(Index sample_in_global_batch, Index position) {
    return sample_in_global_batch << 32 | position;
  }

  SHOAL_HOST_DEVICE bool is_padding(Index token) const { return tags[token] == kPadding; }
  SHOAL_HOST_DEVICE Index place(Index token) const { return tags[token] >> 32; }
  SHOAL_HOST_DEVICE std::int32_t position(Index token) const {
    return static_cast<std::int32_t>(tags[token]);
  }
  SHOAL_HOST_DEVICE bool is_last(Index token) const {
    return token + 1 == tokens || position(token + 1) <= 0;
  }

  SHOAL_HOST_DEVICE std::int32_t length(Index sample) const { return offsets[sample + 1] - offsets[sample]; }
  SHOAL_HOST_DEVICE std::int32_t targets_of(Index sample) const {
    return targets != nullptr ? targets[sample] : 0;
  }

  // Of a token that is not padding.
  SHOAL_HOST_DEVICE Index sample_of(Index token) const { return last_up_to(offsets, samples, token); }
};

// Any number of ids for each token, back to back. Tokens of padding have none.
struct Bags {
  const std::int32_t* offsets = nullptr;  // [tokens + 1]
  const Id* ids = nullptr;                // [capacity]; those from offsets[tokens] on are not read.
  const float* weights = nullptr;         // [capacity]; optional.
  Index capacity = 0;
};

// One rank's part of a micro-batch, for the host.
struct BatchSlice {
  Extent micro_batch;  // Its places in the global batch, over all ranks.
  Extent places;       // This rank's; see `BatchShare` for samples that are dealt.
  // Within the rank's batch. The last slice has the padding too.
  Extent samples;
  Extent tokens;
  std::vector<Extent> entries;  // Of each field's bags.
};

// The host's copy of a Jagged's arrays.
struct Outline {
  std::vector<std::int32_t> offsets;
  std::vector<std::int32_t> targets;  // May be empty.
  Index padding = 0;                  // Tokens.
};

// The same samples as tokens of three kinds. Only a batch with candidates has the last two.
enum class View : std::uint8_t {
  events,
  assembled,   // By the graph's `Assembly`. Its only field is the time.
  candidates,  // With all fields.
};
constexpr std::size_t kViews = 3;

struct Batch {
  Jagged jagged;
  const StepFacts* facts = nullptr;
  // Each has an entry for every field of the schema, which is empty unless the field is of its kind.
  std::vector<const std::int64_t*> fields;  // Ids and times.
  std::vector<const float*> numbers;        // [tokens, width]
  std::vector<Bags> bags;
  const Id* drawn_targets = nullptr;  // Of random tokens of the global batch; as many as the graph asks for.

  // For the host.
  Index step = 0;
  std::optional<std::int64_t> latest_time;  // Of this rank's events, in seconds.
  std::vector<BatchSlice> slices;           // One for each micro-batch.
  Outline outline;                          // Of sequences.
  const Batch* assembled = nullptr;
  const Batch* candidates = nullptr;

  // Null if it has none.
  const Batch* in(View view) const {
    if (view == View::events) {
      return this;
    }
    return view == View::assembled ? assembled : candidates;
  }

  // Batches with the same layout have the same sizes and addresses, so one recording serves them all.
  std::vector<Index> layout() const {
    std::vector<Index> sizes{reinterpret_cast<std::intptr_t>(facts), jagged.samples, jagged.tokens};
    for (const Bags& field : bags) {
      sizes.push_back(field.capacity);
    }
    for (const Batch* view : {assembled, candidates}) {
      if (view != nullptr) {
        const std::vector<Index> more = view->layout();
        sizes.insert(sizes.end(), more.begin(), more.end());
      }
    }
    return sizes;
  }
};

}  // namespace shoal
