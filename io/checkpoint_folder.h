// The `checkpoints` folder of a run: its step folders, the link `latest`, and drafts. For one rank to use.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal::checkpoint {

std::filesystem::path step_folder(const std::filesystem::path& folder, Index step);

// From a step folder's name.
std::optional<Index> step_of(const std::filesystem::path& step_folder);
// The newest first.
std::vector<Index> steps_in(const std::filesystem::path& folder);

// Where a step is written until it is whole.
std::filesystem::path draft_folder(const std::filesystem::path& folder, Index step);

// Makes an empty draft folder, and `folder` too if need be.
void begin_draft(const std::filesystem::path& folder, Index step);

// Turns the draft, whose files must be synced, into the step's folder, and points `latest` at it.
void publish_draft(const std::filesystem::path& folder, Index step);

// Points the link `name`, such as `latest`, at a step that is there, in one step.
void point_link_at(const std::filesystem::path& folder, std::string_view name, Index step);

// After a kill while a step was being saved again, gives that step its folder back.
void undo_broken_swap(const std::filesystem::path& folder);

// Takes a step away in one move, and then removes its files.
void remove_step(const std::filesystem::path& folder, Index step);

// Renames a step that cannot be loaded, so that nothing goes on from it and nothing overwrites it.
void set_aside(const std::filesystem::path& step_folder);

// Removes, as far as it can, what this save or a killed one has left.
void remove_leftovers(const std::filesystem::path& folder);

}  // namespace shoal::checkpoint
