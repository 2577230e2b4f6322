#pragma once

#include <filesystem>

#include "shoal/engine/doctor/finding.h"

namespace shoal::doctor {

// Collective. Does in a subfolder what saving a checkpoint does, and removes that.
Finding check_folder(Communicator& ranks, const std::filesystem::path& folder);

}  // namespace shoal::doctor
