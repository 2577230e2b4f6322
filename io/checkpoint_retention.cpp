#include "shoal/io/checkpoint_retention.h"

#include <set>

#include "shoal/io/checkpoint_chain.h"
#include "shoal/io/checkpoint_folder.h"

namespace shoal::checkpoint {
namespace {

namespace fs = std::filesystem;

std::vector<Index> linked_steps(const fs::path& folder) {
  std::vector<Index> steps;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code broken;
    if (entry->is_symlink(broken)) {
      if (const std::optional<Index> step = step_of(fs::canonical(entry->path(), broken))) {
        steps.push_back(*step);
      }
    }
  }
  ensure(!error, "{}: cannot list the folder: {}", folder.string(), error.message());
  return steps;
}

// Adds the step and its bases. Returns its state, unless it cannot be opened.
std::optional<RunState> keep(const fs::path& folder, Index step, std::set<Index>& kept) {
  kept.insert(step);
  try {
    const Chain chain(step_folder(folder, step));
    for (const StoredStep& stored : chain.steps()) {
      kept.insert(stored.state().step);
    }
    return chain.newest().state();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

void keep_last(const fs::path& folder, Index newest, Index count, const AlsoNeeded& also_needed) {
  std::vector<Index> steps = steps_in(folder);
  std::erase_if(steps, [newest](Index step) { return step > newest; });
  std::set<Index> kept;
  for (auto step = steps.begin(); step != steps.end() && count > 0; ++step) {
    if (const std::optional<RunState> state = keep(folder, *step, kept)) {
      keep(folder, also_needed(*state).value_or(*step), kept);
      --count;
    }
  }
  for (const Index step : linked_steps(folder)) {
    keep(folder, step, kept);
  }
  // The newest first, so that no increment outlives its base.
  for (const Index step : steps) {
    if (!kept.contains(step)) {
      remove_step(folder, step);
    }
  }
}

}  // namespace shoal::checkpoint
