#pragma once

#include <filesystem>

#include "shoal/framework/base.h"

namespace shoal {

// The folder that a run writes.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path usage() const { return path_ / "usage.json"; }
  std::filesystem::path checkpoints() const { return path_ / "checkpoints"; }

  // The checkpoint to go on from, or empty. Refuses a folder that holds a run, unless that is resumed.
  std::filesystem::path starting_point(bool resume) const;
  // Makes the folder, once the job is known to be good.
  void claim(bool resume) const;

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
};

}  // namespace shoal
