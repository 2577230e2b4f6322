#pragma once

#include "shoal/engine/job_data.h"
#include "shoal/io/stream/batch_stream.h"

namespace shoal {

// Trains on files of rows.
class RowBatches final : public TrainingBatches {
 public:
  RowBatches(std::shared_ptr<Readers> readers, Device& device, const Job& job, const RowPlan& plan,
             Facts facts);

  Facts facts() const override { return facts_; }
  const ItemNames& item_names() const override { return no_names_; }
  BatchCursor& cursor() override { return cursor_; }
  const Batch& next(Index step) override;
  const Batch& probe(Index step) override;
  std::unique_ptr<TrainingBatches> regrouped(Context& context, const Job& job) const override;
  std::string costs() override;

 private:
  std::shared_ptr<Readers> readers_;
  const Job& job_;
  Facts facts_;
  BatchCursor cursor_;
  BatchStream stream_;
  BatchStream probe_;
  ItemNames no_names_;  // A dictionary would grow with the files.
  std::optional<double> began_;
};

}  // namespace shoal
