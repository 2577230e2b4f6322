#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace shoal {

// The bytes of a section of a shared library, without loading it. Refuses a file that is no such library.
std::optional<std::string> read_elf_section(const std::filesystem::path& file, std::string_view name);

}  // namespace shoal
