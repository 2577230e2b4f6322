#include "shoal/engine/fallback.h"

#include "shoal/io/checkpoint_chain.h"
#include "shoal/io/checkpoint_loader.h"

namespace shoal {
namespace {

bool builds_on(const std::filesystem::path& step_folder, Index step) {
  try {
    const checkpoint::Chain chain(step_folder);
    return std::ranges::any_of(
        chain.steps(), [step](const checkpoint::StoredStep& stored) { return stored.state().step == step; });
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void start_from_newest_good(
    Context& context, const StepFolders& points,
    const std::function<void(const std::filesystem::path& start, const StepFolders& damaged)>& attempt) {
  StepFolders damaged;
  std::vector<std::string> complaints;
  while (true) {
    std::string start = damaged.size() < points.size() ? points[damaged.size()].string() : "";
    broadcast(context.ranks(), start, 0);
    if (!complaints.empty()) {
      require(!start.empty(), "{}{}", complaints.front(),
              damaged.size() > 1 ? "; no older checkpoint can be loaded either" : "");
      context.warn({fmt::format("{}; falling back to {}", complaints.back(), start)});
    }
    try {
      attempt(start, damaged);
      return;
    } catch (const DamagedCheckpoint& error) {
      complaints.emplace_back(error.what());
      damaged.emplace_back(start);
      // The increments between that file's step and this one need it too.
      while (damaged.size() < points.size() && builds_on(points[damaged.size()], error.step())) {
        damaged.push_back(points[damaged.size()]);
      }
    }
  }
}

}  // namespace shoal
