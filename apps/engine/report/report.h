#pragma once

#include <filesystem>
#include <vector>

namespace shoal {

// Writes one self-contained HTML page about the runs in these folders, of which there is at least one.
void write_report(const std::vector<std::filesystem::path>& folders, const std::filesystem::path& file);

}  // namespace shoal
