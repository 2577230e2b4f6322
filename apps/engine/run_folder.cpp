#include "shoal/engine/run_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"

namespace shoal {
namespace {

// Only what is surely absent counts as absent: anything else might be somebody's run.
bool has_contents(const std::filesystem::path& path) {
  std::error_code error;
  const bool empty = std::filesystem::is_empty(path, error);
  require(!error || error == std::errc::no_such_file_or_directory, "cannot look into {}: {}", path.string(),
          error.message());
  return !error && !empty;
}

[[noreturn]] void refuse_overwriting(const std::filesystem::path& folder) {
  refuse("--out {}: this folder holds a run; add --resume to go on with it, or choose another",
         folder.string());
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
  if (std::filesystem::exists(metrics(), ignored) || has_contents(checkpoints())) {
    refuse_overwriting(path_);
  }
  return {};
}

void RunFolder::claim(bool resume) const {
  std::error_code error;
  std::filesystem::create_directories(checkpoints(), error);
  require(!error, "--out {}: cannot make {}: {}", path_.string(), checkpoints().string(), error.message());
  // Of two jobs that start together, only one can create the log.
  const int log = open(metrics().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (resume ? 0 : O_EXCL), 0666);
  if (log < 0 && errno == EEXIST) {
    refuse_overwriting(path_);
  }
  require(log >= 0, "--out {}: cannot write {}: {}", path_.string(), metrics().string(),
          std::strerror(errno));
  close(log);
}

}  // namespace shoal
