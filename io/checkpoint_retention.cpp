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

struct Opened {
  RunState state;
  Index full_step = 0;  // At the end of its chain.
};

// Nothing if it is damaged. If it merely cannot be read, nobody knows which bases it needs.
std::optional<Opened> keep(const fs::path& folder, Index step, std::set<Index>& kept) {
  kept.insert(step);
  try {
    const Chain chain(step_folder(folder, step));
    for (const StoredStep& stored : chain.steps()) {
      kept.insert(stored.state().step);
    }
    return Opened{chain.newest().state(), chain.steps().back().state().step};
  } catch (const hdf5::Unreadable&) {
    throw;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

void keep_last(const fs::path& folder, Index newest, Index count, const AlsoNeeded& also_needed) {
  std::vector<Index> steps = steps_in(folder);
  std::erase_if(steps, [newest](Index step) { return step > newest; });
  std::set<Index> kept;
  std::set<Index> full_steps;
  Index counted = 0;
  for (const Index step : steps) {
    const bool lacks_a_spare = count > 1 && full_steps.size() == 1;
    if (counted >= count && !lacks_a_spare) {
      break;
    }
    std::set<Index> chain;
    const std::optional<Opened> opened = keep(folder, step, chain);
    if (counted >= count && opened && opened->full_step != step) {
      continue;
    }
    kept.merge(chain);
    if (opened) {
      keep(folder, also_needed(opened->state).value_or(step), kept);
      full_steps.insert(opened->full_step);
      ++counted;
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
