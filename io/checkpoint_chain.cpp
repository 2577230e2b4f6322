#include "shoal/io/checkpoint_chain.h"

#include "shoal/io/checkpoint_folder.h"

namespace shoal::checkpoint {

Chain::Chain(const std::filesystem::path& step_folder) {
  steps_.emplace_back(step_folder);
  while (const std::optional<CheckpointId> base = steps_.back().base()) {
    const StoredStep& increment = steps_.back();
    const std::filesystem::path folder = checkpoint::step_folder(newest().folder().parent_path(), base->step);
    std::error_code unknown;
    require(std::filesystem::exists(folder, unknown) || unknown,
            "{}: this is missing, and the increment {} builds on it", folder.string(),
            increment.folder().string());
    const StoredStep& found = steps_.emplace_back(folder);
    require(found.state().step == base->step && found.fingerprint() == base->fingerprint &&
                found.schemas() == increment.schemas(),
            "{}: this is not the checkpoint on which the increment {} builds", folder.string(),
            increment.folder().string());
  }
}

Index Chain::remaining(const std::string& table, Section::Kind kind) const {
  const StoredSection* stored = newest().find(table, kind);
  return stored == nullptr ? 0 : stored->remaining;
}

void Chain::merge_into(std::vector<Id>& ascending, std::vector<Id> more) {
  std::ranges::sort(more);
  std::vector<Id> both(ascending.size() + more.size());
  std::ranges::merge(ascending, more, both.begin());
  ascending = std::move(both);
}

}  // namespace shoal::checkpoint
