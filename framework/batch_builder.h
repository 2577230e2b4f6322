#pragma once

#include <span>

#include "shoal/framework/batch.h"
#include "shoal/framework/batch_share.h"
#include "shoal/framework/row_block.h"
#include "shoal/framework/uploader.h"

namespace shoal {

// One sample on the host: for each of the first fields of the schema, `length` values, `stride` apart.
struct SampleView {
  static constexpr std::size_t kMostFields = 4;
  Index length = 0;
  std::array<const std::int64_t*, kMostFields> fields{};
  Index targets = 0;  // If the schema has candidates.
  Index stride = 1;
};

// What a batch of sequences may have beside them.
struct BatchExtras {
  std::span<const Id> drawn_targets;
  const Batch* assembled = nullptr;
  const Batch* candidates = nullptr;
};

// A batch in one block of the host's memory, ready to be sent.
struct PackedBatch {
  explicit PackedBatch(Device& device) : block(device) {}

  HostBlock block;
  Index bytes = 0;
  Batch batch;                        // Points into the block.
  std::vector<Index> bag_capacities;  // The least that each field gets.
};

// Packs this rank's samples into one block and uploads it. Two blocks take turns, so a batch is valid for
// work queued until the second call of `build` or `send` after its own.
class BatchBuilder {
 public:
  // With `round_tokens`, the token count is rounded up by at most a sixteenth, to one of a few capacities.
  // Each field of bags gets such a capacity too, which then never shrinks.
  BatchBuilder(Device& device, BatchSchema schema, bool round_tokens);

  // `features` has the schema's last fields, if samples do not have them all, with a row for each token.
  const Batch& build(std::span<const SampleView> samples, const BatchShare& share, const StepFacts& facts,
                     const RowBlock& features = {}, const BatchExtras& extras = {});
  // Each row is a sample of one token.
  const Batch& build(const RowBlock& rows, const BatchShare& share, const StepFacts& facts);

  // The steps of `build`, of which `pack` may run on any thread. It is false if the rows need more room than
  // `prepare` gave; `make_room` for them then changes the layout of all batches that are prepared later.
  void prepare(PackedBatch& packed) const;
  bool pack(const RowBlock& rows, const BatchShare& share, PackedBatch& packed) const;
  void make_room(const RowBlock& rows, const BatchShare& share);
  const Batch& send(PackedBatch& packed, const StepFacts& facts);

 private:
  struct Turn {
    std::unique_ptr<Uploader> uploader;
    Batch batch;
  };
  struct Layout;

  // In these three, with no samples, each row is one.
  Layout lay_out(std::span<const SampleView> samples, const RowBlock& rows, const BatchShare& share,
                 const BatchExtras& extras, const std::vector<Index>& bag_capacities) const;
  void make_room(std::span<const SampleView> samples, const RowBlock& rows, const BatchShare& share,
                 const BatchExtras& extras);
  bool pack(std::span<const SampleView> samples, const RowBlock& rows, const BatchShare& share,
            const BatchExtras& extras, PackedBatch& packed) const;
  Index capacity_for(Index count, const char* noun) const;

  BatchSchema schema_;
  bool round_tokens_;
  std::array<Turn, 2> turns_;
  std::size_t turn_ = 0;
  std::vector<Index> bag_capacities_;  // By field.
  Index block_bytes_ = 0;
  PackedBatch own_;
};

}  // namespace shoal
