#include "shoal/engine/run_folder.h"

#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"

namespace shoal {
namespace {

bool has_contents(const std::filesystem::path& path) {
  std::error_code missing;
  return !std::filesystem::is_empty(path, missing) && !missing;
}

}  // namespace

std::filesystem::path RunFolder::starting_point(bool resume) const {
  require(!path_.empty(), "--out needs the name of a folder");
  std::error_code ignored;
  require(!std::filesystem::exists(path_, ignored) || std::filesystem::is_directory(path_, ignored),
          "--out {}: this is not a folder", path_.string());
  if (resume) {
    return has_contents(checkpoints()) ? find_checkpoint(checkpoints()) : std::filesystem::path();
  }
  require(!has_contents(metrics()) && !has_contents(checkpoints()),
          "--out {}: this folder holds a run; add --resume to go on with it, or choose another", path_.string());
  return {};
}

void RunFolder::create() const {
  std::error_code error;
  std::filesystem::create_directories(checkpoints(), error);
  require(!error, "--out {}: cannot make {}: {}", path_.string(), checkpoints().string(), error.message());
}

}  // namespace shoal
