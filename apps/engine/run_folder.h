#pragma once

#include <filesystem>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/io/folder_lock.h"

namespace shoal {

// The folder that a run writes. Any rank may ask for its paths; all else is for the first.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path usage() const { return path_ / "usage.json"; }
  std::filesystem::path trace() const { return path_ / "trace.json"; }
  std::filesystem::path checkpoints() const { return path_ / "checkpoints"; }
  std::filesystem::path roll_call() const { return path_ / ".waiting"; }

  // The checkpoint to go on from, and then the older ones, newest first. Refuses a folder that holds a run,
  // unless that is resumed, and in that case locks it.
  std::vector<std::filesystem::path> starting_points(bool resume);
  // Makes and locks the folder, once the job is known to be good.
  void claim(bool resume);
  bool has_lost_lock() const { return lock_ && lock_->is_lost(); }
  void ensure_locked() const;
  // For the other ranks, after the claim.
  void require_shared() const;

  // Sets the checkpoints aside that could not be loaded, and points `latest` at the one that could.
  void fall_back(const std::vector<std::filesystem::path>& damaged, Index step) const;

  // Refuses to go on without the checkpoint of this step.
  void require_step(Index step) const;

  // Points `latest` at the best step, and `last` at the one from which a resume goes on.
  void end_at(Index best_step, Index last_step) const;
  // Undoes that, if it was done, before a run goes on from `step`.
  void reopen(Index step) const;

 private:
  std::filesystem::path last() const { return checkpoints() / "last"; }
  std::filesystem::path resume_point() const;

  std::filesystem::path path_;
  std::unique_ptr<FolderLock> lock_;
};

}  // namespace shoal
