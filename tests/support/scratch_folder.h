#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "shoal/comm/communicator.h"
#include "shoal/framework/error.h"
#include "support/world.h"

namespace shoal::testing {

// A temporary folder that all ranks share, removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = (std::filesystem::temp_directory_path() / "shoal-test-XXXXXX").string();
    if (world().all().rank() == 0) {
      ensure(mkdtemp(name.data()) != nullptr, "cannot make {}", name);
    }
    broadcast(world().all(), name, 0);
    path_ = name;
  }

  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  ~ScratchFolder() {
    barrier(world().all());
    if (world().all().rank() == 0) {
      std::error_code ignored;
      std::filesystem::remove_all(path_, ignored);
    }
  }

  const std::filesystem::path& path() const { return path_; }

  // Collective: rank 0 writes, and all wait for it.
  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    if (world().all().rank() == 0) {
      std::ofstream(path_ / name, std::ios::binary) << bytes;
    }
    barrier(world().all());
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace shoal::testing
