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
  std::filesystem::path end = find_checkpoint(last());
  try {
    const bool has_ended = !latest.empty() && !end.empty() &&
                           EarlyStopping::best_step_of(read_run_state(end)) == read_run_state(latest).step;
    return has_ended ? end : latest;
  } catch (const InputError&) {
    return end;  // Loading it, or the best step, will say what is wrong.
  }
}

std::vector<std::filesystem::path> RunFolder::starting_points(bool resume) {
  require(!path_.empty(), "--out needs the name of a folder");
  std::error_code ignored;
  require(!std::filesystem::exists(path_, ignored) || std::filesystem::is_directory(path_, ignored),
          "--out {}: this is not a folder", path_.string());
  if (!resume && (std::filesystem::exists(metrics(), ignored) || has_contents(checkpoints()))) {
    refuse_overwriting(path_);
  }
  if (!has_contents(checkpoints())) {
    return {};
  }
  lock_ = std::make_unique<FolderLock>(path_);
  checkpoint::undo_broken_swap(checkpoints());
  const std::filesystem::path newest = resume_point();
  if (newest.empty()) {
    return {};
  }
  // With no `latest` to go by, the loader is to say why a step is passed over.
  const bool has_latest = std::filesystem::is_directory(checkpoints() / "latest", ignored);
  const std::optional<Index> limit = has_latest ? checkpoint::step_of(newest) : std::nullopt;
  std::vector<Index> steps = checkpoint::steps_in(checkpoints());
  const auto lost = checkpoint::step_of(std::filesystem::read_symlink(checkpoints() / "latest", ignored));
  if (!has_latest && lost && (steps.empty() || *lost > steps.front())) {
    steps.insert(steps.begin(), *lost);
  }
  std::vector<std::filesystem::path> points(has_latest || steps.empty() ? 1 : 0, newest);
  for (const Index step : steps) {
    if (!limit || step < *limit) {
      points.push_back(checkpoint::step_folder(std::filesystem::canonical(checkpoints()), step));
    }
  }
  return points;
}

void RunFolder::claim(bool resume) {
  std::error_code error;
  std::filesystem::create_directories(checkpoints(), error);
  require(!error, "--out {}: cannot make {}: {}", path_.string(), checkpoints().string(), error.message());
  if (!lock_) {
    lock_ = std::make_unique<FolderLock>(path_);
    require(checkpoint::steps_in(checkpoints()).empty(),
            "--out {}: another job has written this folder since this one started", path_.string());
  }
  // A job that ended before its first save has left only the log.
  const int log = open(metrics().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (resume ? 0 : O_EXCL), 0666);
  if (log < 0 && errno == EEXIST) {
    refuse_overwriting(path_);
  }
  require(log >= 0, "--out {}: cannot write {}: {}", path_.string(), metrics().string(),
          std::strerror(errno));
  close(log);
}

void RunFolder::ensure_locked() const {
  ensure(lock_ != nullptr, "{} has not been claimed", path_.string());
  lock_->ensure_held();
}

void RunFolder::require_shared() const {
  constexpr int kTries = 50;
  std::error_code ignored;
  for (int tries = 0; !std::filesystem::exists(FolderLock::file_in(path_), ignored); ++tries) {
    require(tries < kTries, "--out {}: this is not the folder that rank 0 writes; all ranks must share one",
            path_.string());
    // A network file system remembers what was absent until its folder is listed again.
    for (auto folder = std::filesystem::absolute(path_, ignored); folder.has_relative_path();
         folder = folder.parent_path()) {
      const std::filesystem::directory_iterator listing(folder, ignored);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

void RunFolder::fall_back(const std::vector<std::filesystem::path>& damaged, Index step) const {
  if (damaged.empty()) {
    return;
  }
  // In this order, a kill leaves a run that goes on from `step` or falls back again.
  std::error_code ignored;
  if (std::filesystem::is_symlink(last(), ignored)) {
    std::filesystem::remove(last(), ignored);
  }
  checkpoint::point_link_at(checkpoints(), "latest", step);
  for (const std::filesystem::path& folder : damaged) {
    if (folder.filename() != "latest") {
      checkpoint::set_aside(folder);
    }
  }
}

void RunFolder::require_step(Index step) const {
  const std::filesystem::path folder = checkpoint::step_folder(checkpoints(), step);
  require(!find_checkpoint(folder).empty(), "{}: this checkpoint is missing, and early stopping needs it",
          folder.string());
  try {
    const CheckpointReader whole(folder);
  } catch (const InputError& error) {
    refuse("{}; early stopping needs this checkpoint: mend it, or point `latest` at an earlier step",
           error.what());
  }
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
