#include "shoal/io/stream/batch_stream.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/progress.h"

namespace shoal {
namespace {

constexpr Index kMostBatchesAhead = 16;

}  // namespace

BatchStream::BatchStream(Readers& readers, Device& device, RowPlan plan)
    : readers_(readers),
      device_(device),
      plan_(std::move(plan)),
      builder_(device, plan_.files->format().schema(), plan_.pads || device.is_cuda()) {}

void BatchStream::start(BatchCursor::Position position, Index batches) {
  queued_.clear();
  rows_.emplace(readers_, plan_, position, batches);
}

void BatchStream::begin_packing(Slot& slot) {
  builder_.prepare(slot.packed);
  const auto pack = [this, &slot] {
    std::unique_lock lock(blocks_mutex_);
    if (spare_blocks_.empty()) {
      spare_blocks_.push_back(plan_.files->format().empty_block());
    }
    RowBlock rows = std::move(spare_blocks_.back());
    spare_blocks_.pop_back();
    lock.unlock();
    slot.claim.copy_to(rows);
    slot.fits = builder_.pack(rows, slot.claim.share, slot.packed);
    lock.lock();
    spare_blocks_.push_back(std::move(rows));
  };
  slot.task.add(pack, TaskPool::kUrgent);
}

// A claim may communicate, so the depth depends on nothing in which ranks differ.
Index BatchStream::depth_for(Index batch_size, Index shuffle_window) {
  return std::clamp<Index>(RowStream::stage_rows(shuffle_window) / 2 / batch_size, 2, kMostBatchesAhead);
}

void BatchStream::fill_queue() {
  const Index depth = depth_for(plan_.batch_size, plan_.shuffle ? plan_.shuffle->window : 1);
  while (count_of(queued_) < depth && rows_->has_more()) {
    if (spare_.empty()) {
      spare_.push_back(std::make_unique<Slot>(device_, readers_.pool()));
    }
    spare_.back()->claim = rows_->claim();
    queued_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    begin_packing(*queued_.back());
  }
}

// All batches that wait are packed again, so a batch's layout never depends on how far the threads had come.
void BatchStream::make_room_for(const Slot& slot) {
  RowBlock rows = plan_.files->format().empty_block();
  slot.claim.copy_to(rows);
  builder_.make_room(rows, slot.claim.share);
  for (const std::unique_ptr<Slot>& queued : queued_) {
    queued->task.wait();
    begin_packing(*queued);
  }
}

const Batch& BatchStream::next(Index step) {
  ensure(has_more(), "a stream of batches has none left");
  const double began = Progress::steady_seconds();
  fill_queue();
  Slot& slot = *queued_.front();
  slot.task.wait();
  if (!slot.fits) {
    make_room_for(slot);
    slot.task.wait();
    ensure(slot.fits, "a batch does not fit the room that was made for it");
  }
  waited_seconds_ += Progress::steady_seconds() - began;

  const Batch& batch =
      builder_.send(slot.packed, {step, 1.0F / static_cast<float>(slot.claim.share.batch_size())});
  rows_->release(slot.claim);
  spare_.push_back(std::move(queued_.front()));
  queued_.pop_front();
  if (!has_more()) {
    rows_.reset();
  }
  return batch;
}

}  // namespace shoal
