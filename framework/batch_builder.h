#pragma once

#include <span>

#include "shoal/framework/batch.h"
#include "shoal/framework/batch_share.h"
#include "shoal/framework/device.h"
#include "shoal/framework/row_block.h"

namespace shoal {

// One sample on the host: for each of the first fields of the schema, `length` consecutive values.
struct SampleView {
  static constexpr std::size_t kMostFields = 4;
  Index length = 0;
  std::array<const std::int64_t*, kMostFields> fields{};
};

// Packs this rank's samples into one block and uploads it. Two blocks take turns, so a batch is valid for
// work queued until the second call after its own.
class BatchBuilder {
 public:
  // With `round_tokens`, the token count is rounded up by at most a sixteenth, to one of a few capacities.
  // So is the capacity of each field of bags, which then never shrinks.
  BatchBuilder(Device& device, BatchSchema schema, bool round_tokens);

  // `features` has the schema's last fields, if samples do not have them all, with a row for each token.
  const Batch& build(std::span<const SampleView> samples, const BatchShare& share, const StepFacts& facts,
                     const RowBlock& features = {});
  // Each row is a sample of one token.
  const Batch& build(const RowBlock& rows, const BatchShare& share, const StepFacts& facts);

 private:
  struct Turn {
    std::unique_ptr<Uploader> uploader;
    Batch batch;
  };

  // With no samples, each row is one.
  const Batch& pack(std::span<const SampleView> samples, const RowBlock& rows, const BatchShare& share,
                    const StepFacts& facts);
  Turn& begin_turn(const StepFacts& facts);
  Index capacity_for(Index count, const char* noun) const;

  BatchSchema schema_;
  bool round_tokens_;
  std::array<Turn, 2> turns_;
  std::size_t turn_ = 0;
  std::vector<Index> bag_capacities_;  // By field.
};

}  // namespace shoal
