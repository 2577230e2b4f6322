// `shoal eval` and `shoal inspect`, for an exported model.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

#include "shoal/comm/communicator.h"

namespace shoal {

// Collective. Scores the test split of the run that it came from, as changed by `--set`. Returns JSON.
std::string evaluate_model(Communicator& ranks, Device& device, const std::filesystem::path& path,
                           const std::vector<std::string>& assignments);

nlohmann::ordered_json describe_model(const std::filesystem::path& path, bool verify);

}  // namespace shoal
