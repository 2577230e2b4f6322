#pragma once

#include <cstdlib>
#include <filesystem>

#include "shoal/comm/communicator.h"
#include "shoal/framework/error.h"

namespace shoal {

// Made collectively, and removed with its contents. All ranks must see it.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(Communicator& ranks)
      : is_owner_(ranks.rank() == 0), path_(std::filesystem::temp_directory_path() / "shoal-bench-XXXXXX") {
    on_first_rank(ranks, [this] { ensure(mkdtemp(path_.data()) != nullptr, "cannot make {}", path_); });
    broadcast(ranks, path_, 0);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  ~TemporaryFolder() {
    if (is_owner_) {
      std::error_code ignored;
      std::filesystem::remove_all(path_, ignored);
    }
  }

  const std::string& path() const { return path_; }

 private:
  bool is_owner_;
  std::string path_;
};

}  // namespace shoal
