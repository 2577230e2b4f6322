#pragma once

#include <future>

#include "shoal/engine/job.h"
#include "shoal/engine/table_state.h"
#include "shoal/io/checkpoint_writer.h"

namespace shoal {

// Writes a run's checkpoints, one at a time, on a thread of its own while training goes on. That thread
// cannot communicate, so the caller moves a save from part to part, between steps. After a failure, which is
// the same on all ranks, no save is under way and `latest` is as it was.
class Saver {
 public:
  enum class Kind : std::uint8_t {
    full,
    in_turn,   // An increment, unless the chain is as long as it may be.
    quickest,  // An increment, if there can be one.
  };

  // `require_folder` is called on the first rank, on any thread, and throws if the folder is no longer the
  // run's. Does not communicate.
  Saver(
      Embeddings& embeddings, const Job::Checkpoints& settings, std::filesystem::path folder,
      const Spellings& spellings, std::function<void()> require_folder = [] {});
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  ~Saver();

  // These three are collective. No save may be under way at a `start`.
  void start(RunState state, std::vector<DenseRecord> dense, Kind kind);
  // Waits for the present part on every rank, and begins the next.
  void advance();
  void finish();

  // Collective. Before rows or the run's state change outside a step. The next save is then a full one.
  void expect_other_changes();

  bool is_under_way() const { return writer_ != nullptr; }
  // Whether `advance` would wait for this rank.
  bool is_busy() const;
  // Until then. No thread of the saver's is in HDF5 afterwards.
  void await_part() const;

  struct Saved {
    Index step = -1;
    bool is_full = false;
  };
  // The newest that is whole, and the newest that has been started.
  const Saved& published() const { return published_; }
  const Saved& started() const { return started_; }
  // For a run that goes on from a checkpoint.
  void resume_from(const Saved& saved) { published_ = started_ = saved; }

  const Snapshot& snapshot() const { return snapshot_; }

 private:
  Index memory_allowance() const;
  void write_shard();
  void publish();
  void give_up();

  Embeddings& embeddings_;
  Communicator& ranks_;
  Job::Checkpoints settings_;
  std::filesystem::path folder_;
  const Spellings& spellings_;
  std::function<void()> require_folder_;
  Snapshot snapshot_;

  Saved published_, started_;
  std::optional<CheckpointId> base_;
  Index increments_ = 0;  // Since the last full one.

  std::unique_ptr<checkpoint::Writer> writer_;
  bool is_publishing_ = false;
  std::future<void> part_;
};

}  // namespace shoal
