#pragma once

#include <filesystem>
#include <string>

namespace shoal {

// Describes a checkpoint or an event log, as text or as one JSON object.
std::string inspect(const std::filesystem::path& path, bool verify, bool as_json);

}  // namespace shoal
