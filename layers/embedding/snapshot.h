// Lets another thread read all tables as they were after one step, while training goes on. Only their ids are
// copied at once; a row is put aside when a step is about to change it and the reader has yet to get there.
#pragma once

#include <condition_variable>
#include <mutex>

#include "shoal/framework/side_device.h"
#include "shoal/layers/embedding/embeddings.h"
#include "shoal/layers/embedding/row_shelter.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {

class Snapshot {
 public:
  // With `tracks_changes`, a snapshot can be of what has changed since the one before. Between two of them,
  // only steps may change the tables. Does not communicate, nor does anything else here.
  Snapshot(Embeddings& embeddings, bool tracks_changes);
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot();

  // What this rank's tables take, without their ids.
  Index row_bytes() const;

  // Before `take`: finds memory, of at most `most_bytes` beyond what tracking needs. That leaves room for a
  // copy of each sketch, which is the caller's to make.
  void prepare(Index most_bytes);
  bool knows_changes() const { return knows_changes_; }
  // Otherwise there was too little memory, and no step may run until the reading has ended.
  bool lets_training_go_on() const { return lets_training_go_on_; }

  // Of the ids that have a row, or of the waiting ones.
  struct Census {
    Index all = 0;
    Index wanted = 0;  // Those that will be read.
    std::vector<Id> removed;
  };
  struct TableCensus {
    Census rows, waiting;
  };
  // Between steps. The copies of a replicated table count as empty.
  std::vector<TableCensus> take(bool changes_only);

  // For the one thread that reads, until it calls `end_reading`. Rows come in the order of their slots.
  HostRows next_rows(Index table, Index count);
  HostRows next_waiting(Index table, Index count);
  Device& readers_device() { return side_.enter(); }
  void end_reading();

  // Makes the reader fail soon.
  void cancel() { is_cancelled_ = true; }
  // After the reading has ended: gives memory back.
  void rest();

  // The host's memory that it has for rows.
  Index sheltered_bytes() const { return shelter_.bytes(); }

 private:
  // The reader's way through one map.
  struct Walk {
    const IdEntry* entries = nullptr;
    const std::int32_t* places = nullptr;  // Null if every id is wanted.
    Index slots = 0;
    Index cursor = 0;
    std::deque<std::pair<std::int32_t, IdEntry>> found;  // Before the cursor.
  };

  struct Part {
    Part(Device& device, Lookup& of) : lookup(of), rows(device), waiting(device) {}

    Lookup& lookup;
    MapImage rows, waiting;
    Walk row_walk, waiting_walk;
    std::atomic<Index> unread_rows = 0;
    std::atomic<Index> first_unread_slot = 0;
  };

  void before_step(std::span<const Admission> steps);
  void mark_touched(std::span<const Admission> steps);
  void await_reader(const Part& part);
  Index bytes_of_images() const;
  void forget_images();
  Census take_map(IdMap& map, MapImage& image, bool changes_only, Walk& walk) const;
  HostRows next_entries(Walk& walk, Index count, std::vector<std::int32_t>& slots);
  void read_rows(const Part& part, std::span<const std::int32_t> slots, HostRows& rows);

  Embeddings& embeddings_;
  Device& device_;
  bool tracks_changes_;
  std::deque<Part> parts_;
  RowShelter shelter_;
  SideDevice side_;
  std::unique_ptr<Reservation> landing_;  // Where a GPU puts what is read.
  bool has_images_ = false;
  bool lets_training_go_on_ = false;
  bool knows_changes_ = false;

  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::condition_variable table_read_;
};

}  // namespace shoal
