#include "shoal/engine/run_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "shoal/engine/early_stopping.h"
#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/checkpoint_folder.h"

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

// Unless `latest` was moved by hand since, a run that has ended at its best step goes on from its last.
std::filesystem::path RunFolder::resume_point() const {
  const std::filesystem::path latest = find_checkpoint(checkpoints());
  const std::filesystem::path end = find_checkpoint(last());
  const bool has_ended =
      !latest.empty() && !end.empty() &&
      EarlyStopping::best_step_of(CheckpointReader(end).state()) == CheckpointReader(latest).state().step;
  return has_ended ? end : latest;
}

std::filesystem::path RunFolder::starting_point(bool resume) const {
  require(!path_.empty(), "--out needs the name of a folder");
  std::error_code ignored;
  require(!std::filesystem::exists(path_, ignored) || std::filesystem::is_directory(path_, ignored),
          "--out {}: this is not a folder", path_.string());
  if (resume) {
    return has_contents(checkpoints()) ? resume_point() : std::filesystem::path();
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

void RunFolder::require_step(Index step) const {
  const std::filesystem::path folder = checkpoint::step_folder(checkpoints(), step);
  require(!find_checkpoint(folder).empty(), "{}: this checkpoint is missing, and early stopping needs it",
          folder.string());
}

void RunFolder::end_at(Index best_step, Index last_step) const {
  require_step(best_step);
  std::error_code ignored;
  // A copy that followed links has made `last` a folder, which serves as well.
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(last(), ignored))) {
    checkpoint::point_link_at(checkpoints(), "last", last_step);
  }
  checkpoint::point_link_at(checkpoints(), "latest", best_step);
}

void RunFolder::reopen(Index step) const {
  std::error_code error;
  if (!std::filesystem::exists(std::filesystem::symlink_status(last(), error))) {
    return;
  }
  require_step(step);
  checkpoint::point_link_at(checkpoints(), "latest", step);
  std::filesystem::remove_all(last(), error);
  ensure(!error, "cannot remove {}: {}", last().string(), error.message());
}

}  // namespace shoal
