#pragma once

#include "shoal/framework/batch_builder.h"
#include "shoal/io/stream/row_stream.h"

namespace shoal {

// Puts this rank's share of each global batch of rows on its device. The readers' threads pack the batches to
// come, so the calling thread only sends them. It alone communicates and uses the device.
class BatchStream {
 public:
  // The readers must outlive the stream.
  BatchStream(Readers& readers, Device& device, RowPlan plan);

  // How many batches are packed ahead.
  static Index depth_for(Index batch_size, Index shuffle_window);

  const RowPlan& plan() const { return plan_; }

  // Drops what was read ahead, and begins anew. Every rank gives the same arguments.
  void start(BatchCursor::Position position, Index batches);
  // The same for one whole epoch.
  void start_epoch() { start({}, ceil_div(plan_.rows.size(), plan_.batch_size)); }
  bool has_more() const { return !queued_.empty() || (rows_ && rows_->has_more()); }

  // Collective. Valid until the second call after this one.
  const Batch& next(Index step);

  // What `next` has spent on anything but sending.
  double waited_seconds() const { return waited_seconds_; }

 private:
  struct Slot {
    Slot(Device& device, TaskPool& pool) : packed(device), task(pool) {}

    RowStream::Claim claim;
    PackedBatch packed;
    bool fits = false;
    TaskGroup task;
  };

  void fill_queue();
  void begin_packing(Slot& slot);
  void make_room_for(const Slot& slot);

  Readers& readers_;
  Device& device_;
  RowPlan plan_;
  BatchBuilder builder_;
  std::optional<RowStream> rows_;
  std::mutex blocks_mutex_;
  std::vector<RowBlock> spare_blocks_;
  std::vector<std::unique_ptr<Slot>> spare_;
  std::deque<std::unique_ptr<Slot>> queued_;
  double waited_seconds_ = 0;
};

}  // namespace shoal
