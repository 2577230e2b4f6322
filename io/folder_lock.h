#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "shoal/framework/ticker.h"

namespace shoal {

// One process's claim on a folder, without the system's file locks, which some cluster file systems lack.
// The file `.lock` names the owner, who rewrites it every second. One that stands still is taken over.
class FolderLock {
 public:
  // An InputError if the owner lives. Of an owner on another host, that takes up to `patience` seconds to
  // tell.
  explicit FolderLock(const std::filesystem::path& folder, double patience = 12);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  static std::filesystem::path file_in(const std::filesystem::path& folder) { return folder / ".lock"; }

  // An owner that was stopped or cut off for long may have lost it. The first is up to a second old.
  bool is_lost() const { return is_lost_; }
  void ensure_held();

 private:
  bool create();
  void remove_if_stale(double patience) const;
  void renew();

  std::filesystem::path file_;
  std::string owner_;
  std::mutex mutex_;
  std::uint64_t beats_ = 0;
  std::atomic<bool> is_lost_ = false;
  std::optional<Ticker> heart_;
};

}  // namespace shoal
