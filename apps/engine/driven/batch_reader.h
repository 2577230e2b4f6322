#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/saved_moments.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/parquet/memory_batch.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/side/side_table.h"

namespace shoal {

// Turns the batches that a caller brings into finished rows. With no files for a first pass, a sample or
// else the first batch that is trained on gives the mean and deviation of each standardised number.
class BatchReader {
 public:
  enum class Use : std::uint8_t { sample, train, evaluate, predict };

  // Both are collective. The format must outlive the object.
  BatchReader(Context& context, const RowFormat& format, const std::optional<RunState>& saved);
  RowBlock read(std::shared_ptr<const ColumnarData> batch, Use use);

  void save(RunState& state) const;

 private:
  RowBlock decode(std::shared_ptr<const ColumnarData> batch, Use use, RowNotes& notes) const;
  void require_variety(const RowBlock& raw) const;
  void learn_moments(const RowBlock& raw);
  void learn_precedents(const RowNotes& notes);
  void warn_once(const RowNotes& notes);
  void use_moments(const Sums& moments);

  Context& context_;
  const RowFormat& format_;
  RowFormat without_labels_;
  std::shared_ptr<const std::vector<SideTable>> sides_;
  bool has_learnt_ = false;
  Sums moments_;
  Precedents precedents_;
  std::optional<RowFinisher> finisher_;
  std::set<std::string> warned_of_;
};

}  // namespace shoal
