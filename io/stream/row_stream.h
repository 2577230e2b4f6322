// Which rows make up each global batch, read ahead of their use.
#pragma once

#include <deque>

#include "shoal/framework/batch_share.h"
#include "shoal/io/batch_cursor.h"
#include "shoal/io/stream/row_stage.h"

namespace shoal {

// An epoch takes its blocks in a BlockOrder, and then shuffles each window of places by the seed, the epoch
// and the window's number. So the order depends on nothing about the ranks, the threads or the batch size.
class RowStream {
 public:
  // This rank's rows of a global batch.
  struct Claim {
    BatchShare share{1};
    std::vector<std::span<const Record>> runs;
    BatchCursor::Position after;

    // On any thread. `block` has the columns of the format.
    void copy_to(RowBlock& block) const;
  };

  // Reads `batches` from `start` on, and nothing before the window that has it. The plan must outlive it.
  RowStream(Readers& readers, const RowPlan& plan, BatchCursor::Position start, Index batches);
  RowStream(const RowStream&) = delete;
  RowStream& operator=(const RowStream&) = delete;
  ~RowStream();

  bool has_more() const { return batches_left_ > 0; }
  // How many rows are decoded and exchanged together.
  static Index stage_rows(Index shuffle_window);

  // Collective. The next batch, which stays valid until it is released.
  Claim claim();
  // Releases this claim and all before it.
  void release(const Claim& claim);

 private:
  void read_ahead();
  void begin_stage();
  std::vector<RowStage::Slice> take_slices(Index rows);

  Readers& readers_;
  const RowPlan& plan_;
  Replicas replicas_;
  BatchCursor::Position start_;
  BatchCursor::Position end_;  // Nothing is read from here on. Its `sample` is not 0.
  BatchCursor cursor_;
  Index batches_left_;
  Index stage_rows_;

  BlockOrder order_;
  BatchCursor::Position next_stage_;
  Index stages_begun_ = 0;
  std::map<Index, std::shared_ptr<RangeReader>> open_blocks_;  // By their first row.

  std::vector<std::unique_ptr<RowStage>> spare_;
  std::deque<std::unique_ptr<RowStage>> delivered_;
  std::deque<std::unique_ptr<RowStage>> ahead_;
};

}  // namespace shoal
