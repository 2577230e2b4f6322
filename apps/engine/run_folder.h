#pragma once

#include <filesystem>

namespace shoal {

// The folder that a run writes.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path checkpoints() const { return path_ / "checkpoints"; }

  // The checkpoint to go on from, or empty. Refuses a folder that holds a run, unless that is resumed.
  std::filesystem::path starting_point(bool resume) const;
  // Makes the folder, once the job is known to be good.
  void claim(bool resume) const;

 private:
  std::filesystem::path path_;
};

}  // namespace shoal
