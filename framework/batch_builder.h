#pragma once

#include <span>

#include "shoal/framework/batch.h"
#include "shoal/framework/device.h"

namespace shoal {

// One sample on the host: for each field of the schema, `length` consecutive values.
struct SampleView {
  static constexpr std::size_t kMostFields = 4;
  Index length = 0;
  std::array<const std::int64_t*, kMostFields> fields{};
};

// Packs this rank's samples into one block and uploads it.
class BatchBuilder {
 public:
  // With `round_tokens`, the token count is rounded up by at most a sixteenth, to one of a few capacities.
  BatchBuilder(Device& device, BatchSchema schema, bool round_tokens);

  // The batch is valid for work queued until the next call. `first_sample` is the place of the first of
  // `samples` in the global batch.
  const Batch& build(std::span<const SampleView> samples, Index first_sample, const StepFacts& facts);

 private:
  BatchSchema schema_;
  bool round_tokens_;
  std::unique_ptr<Uploader> uploader_;
  Batch batch_;
};

}  // namespace shoal
