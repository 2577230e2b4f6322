#include "shoal/io/checkpoint_folder.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "shoal/io/checkpoint_format.h"
#include "shoal/io/durable_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";
constexpr std::string_view kTemporaryPrefix = ".tmp-";

fs::path temporary(const fs::path& folder, std::string_view purpose) {
  return folder / fmt::format("{}{}", kTemporaryPrefix, purpose);
}

// None if the folder cannot be listed.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

bool is_latest(const fs::path& folder, const fs::path& entry) {
  std::error_code absent;
  return fs::equivalent(folder / "latest", entry, absent);
}

void create_synced(const fs::path& folder) {
  fs::path made;
  for (const fs::path& part : fs::absolute(folder)) {
    const fs::path parent = made;
    made /= part;
    if (!fs::is_directory(made) && fs::create_directory(made)) {
      sync_path(parent);
    }
  }
}

// The link is relative, so that the run can be moved.
void point_at(const fs::path& folder, std::string_view name, const fs::path& target) {
  // A copy of the run that followed links has made this one a folder, perhaps the only one of its step.
  if (fs::is_directory(fs::symlink_status(folder / name))) {
    fs::rename(folder / name, folder / ("before-" + target.filename().string()));
  }
  const fs::path link = temporary(folder, name);
  fs::create_directory_symlink(target.filename(), link);
  fs::rename(link, folder / name);
  sync_path(folder);
}

// A folder cannot be replaced in one step on every file system. While it is, `latest` rests on a twin.
void move_latest_to_twin(const fs::path& folder, const fs::path& original) {
  const fs::path twin = temporary(folder, "twin");
  fs::create_directory(twin);
  for (const fs::directory_entry& entry : fs::directory_iterator(original)) {
    if (!entry.is_regular_file()) {
      continue;
    }
    const fs::path copy = twin / entry.path().filename();
    std::error_code no_hard_links;
    fs::create_hard_link(entry.path(), copy, no_hard_links);
    if (no_hard_links) {
      fs::copy_file(entry.path(), copy);
      sync_path(copy);
    }
  }
  sync_path(twin);
  sync_path(folder);
  point_at(folder, "latest", twin);
}

bool is_whole(const fs::path& step_folder) {
  try {
    const CheckpointReader reader(step_folder);
    return true;
  } catch (const checkpoint::NewerFormat&) {
    return true;
  } catch (const hdf5::Unreadable&) {
    return true;
  } catch (const InputError&) {
    return false;
  }
}

fs::path newest_in(const fs::path& folder) {
  if (fs::is_directory(folder / "latest")) {
    return fs::canonical(folder / "latest");
  }
  std::map<Index, fs::path, std::greater<>> steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::optional<Index> step = checkpoint::step_of(entry.path());
    if (step && fs::exists(entry.path() / checkpoint::kManifestName)) {
      steps.emplace(*step, fs::canonical(entry.path()));
    }
  }
  for (const auto& [step, path] : steps) {
    if (is_whole(path)) {
      return path;
    }
  }
  // A damaged run must be refused with the reason, not taken for a new one and overwritten.
  return steps.empty() ? fs::path() : steps.begin()->second;
}

fs::path resolve(const fs::path& path) {
  if (!fs::is_directory(path)) {
    const bool is_manifest = path.filename() == checkpoint::kManifestName && fs::exists(path);
    return is_manifest ? fs::canonical(fs::absolute(path).parent_path()) : fs::path();
  }
  fs::path folder = fs::canonical(path);
  if (fs::exists(folder / checkpoint::kManifestName)) {
    return folder;
  }
  return newest_in(fs::is_directory(folder / "checkpoints") ? folder / "checkpoints" : folder);
}

}  // namespace

fs::path find_checkpoint(const fs::path& path) {
  try {
    return resolve(path);
  } catch (const fs::filesystem_error& error) {
    refuse("{}: cannot look for a checkpoint: {}", error.path1().string(), error.code().message());
  }
}

namespace checkpoint {

fs::path step_folder(const fs::path& folder, Index step) {
  return folder / fmt::format("{}{}", kStepPrefix, step);
}

std::optional<Index> step_of(const fs::path& folder) {
  const std::string name = folder.filename().string();
  if (!name.starts_with(kStepPrefix)) {
    return std::nullopt;
  }
  Index step = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + kStepPrefix.size(), end, step);
  return error == std::errc() && stop == end ? std::optional(step) : std::nullopt;
}

std::vector<Index> steps_in(const fs::path& folder) {
  std::vector<Index> steps;
  for (const fs::path& entry : entries_of(folder)) {
    if (const std::optional<Index> step = step_of(entry); step && entry == step_folder(folder, *step)) {
      steps.push_back(*step);
    }
  }
  std::ranges::sort(steps, std::greater<>());
  return steps;
}

fs::path draft_folder(const fs::path& folder, Index step) {
  return temporary(folder, step_folder(folder, step).filename().string());
}

void begin_draft(const fs::path& folder, Index step) {
  try {
    create_synced(folder);
    remove_leftovers(folder);
    const fs::path draft = draft_folder(folder, step);
    ensure(fs::create_directory(draft), "{}: cannot remove what an earlier save left", draft.string());
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot make the folder: {}", error.path1().string(), error.code().message());
  }
}

void publish_draft(const fs::path& folder, Index step) {
  const fs::path draft = draft_folder(folder, step);
  const fs::path target = step_folder(folder, step);
  try {
    sync_path(draft);
    if (fs::exists(fs::symlink_status(target))) {
      if (is_latest(folder, target)) {
        move_latest_to_twin(folder, target);
      }
      fs::rename(target, temporary(folder, "replaced"));
    }
    fs::rename(draft, target);
    sync_path(folder);
    point_at(folder, "latest", target);
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot put the checkpoint in place: {}", error.path1().string(), error.code().message());
  }
  remove_leftovers(folder);
}

void point_link_at(const fs::path& folder, std::string_view name, Index step) {
  remove_leftovers(folder);
  try {
    point_at(folder, name, step_folder(folder, step));
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot move the link: {}", (folder / name).string(), error.code().message());
  }
}

void undo_broken_swap(const fs::path& folder) {
  const fs::path twin = temporary(folder, "twin");
  if (!is_latest(folder, twin)) {
    return;
  }
  const Index step = read_run_state(twin).step;
  std::error_code error;
  if (!fs::exists(step_folder(folder, step), error) && !error) {
    fs::rename(twin, step_folder(folder, step), error);
  }
  ensure(!error, "{}: cannot put it back: {}", twin.string(), error.message());
  point_link_at(folder, "latest", step);
}

void remove_step(const fs::path& folder, Index step) {
  std::error_code error;
  fs::rename(step_folder(folder, step), temporary(folder, fmt::format("old-{}", step)), error);
  ensure(!error, "{}: cannot remove it: {}", step_folder(folder, step).string(), error.message());
  sync_path(folder);
  remove_leftovers(folder);
}

void set_aside(const fs::path& step_folder) {
  const fs::path first_choice = step_folder.parent_path() / ("damaged-" + step_folder.filename().string());
  fs::path target = first_choice;
  std::error_code error;
  for (int copy = 2; fs::exists(target, error); ++copy) {
    target = fmt::format("{}.{}", first_choice.string(), copy);
  }
  fs::rename(step_folder, target, error);
  ensure(!error || error == std::errc::no_such_file_or_directory, "{}: cannot rename it: {}",
         step_folder.string(), error.message());
}

void remove_leftovers(const fs::path& folder) {
  for (const fs::path& entry : entries_of(folder)) {
    if (!entry.filename().string().starts_with(kTemporaryPrefix)) {
      continue;
    }
    // After a kill, `latest` may still rest on a twin.
    std::error_code ignored;
    if (fs::is_symlink(entry, ignored) || !is_latest(folder, entry)) {
      fs::remove_all(entry, ignored);
    }
  }
}

}  // namespace checkpoint
}  // namespace shoal
