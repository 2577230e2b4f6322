// Some whole windows of an epoch, on their way from the files to the ranks that train on them.
#pragma once

#include "shoal/framework/batch_share.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/stream/range_reader.h"
#include "shoal/io/stream/row_records.h"

namespace shoal {

// Which rows are read, and how they are dealt out.
struct RowPlan {
  std::shared_ptr<const RowFiles> files;
  std::shared_ptr<const RowFinisher> finisher;
  Extent rows;  // Not empty.
  Index batch_size = 0;
  Index micro_batches = 1;
  std::optional<Shuffle> shuffle;    // With none, rows come in file order.
  std::optional<Replicas> replicas;  // With none, each rank has a share of its own.
  bool pads = false;                 // As a GPU's batches are, on any device.

  Replicas replicas_on(const Communicator& ranks) const {
    return replicas ? *replicas : Replicas::one_each(ranks.size());
  }
};

// Each rank's threads decode its slices. The last to finish shuffles the windows and sorts the rows by the
// rank that needs them. A stage is used again and again, to keep its memory.
class RowStage {
 public:
  struct Slice {
    Extent rows;
    Index offset = 0;  // In the stage, before the shuffle.
    std::shared_ptr<RangeReader> reader;
  };

  RowStage(Readers& readers, const RowPlan& plan) : readers_(readers), plan_(plan), tasks_(readers.pool()) {}

  Index epoch() const { return epoch_; }
  Extent places() const { return places_; }

  // Sets the threads to work on this rank's `slices`, after stages with a lower `turn`. The epoch's batches
  // are cut from `first_place` on.
  void begin(Index epoch, Extent places, Index first_place, std::vector<Slice> slices, Index turn);
  // Collective. Waits for the threads, and exchanges the rows.
  void deliver();
  // Once delivered: those at some places of the epoch, all of which are this rank's.
  std::span<const Record> records(Extent places) const;

 private:
  void decode(Slice& slice, RecordBuffer& buffer);
  void clear_others_places();
  void arrange();
  void address_mail();
  void exchange_mail();

  Readers& readers_;
  const RowPlan& plan_;
  Index epoch_ = 0;
  Extent places_;
  Index first_place_ = 0;
  std::vector<Slice> slices_;
  std::atomic<Index> slices_left_ = 0;
  std::vector<RecordBuffer> decoded_;  // For each slice.
  std::vector<Record> records_;        // For each place; only those that this rank holds count.
  // For each rank. Before each record stands its offset in the stage, in 32 bits.
  std::vector<RecordBuffer> outgoing_;
  std::vector<RecordBuffer> incoming_;
  TaskGroup tasks_;
};

}  // namespace shoal
