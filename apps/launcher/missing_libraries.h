#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace shoal::launcher {

// The files that the dynamic loader would not find for the program. None if it cannot be asked.
std::vector<std::string> missing_libraries(const std::filesystem::path& program);

}  // namespace shoal::launcher
