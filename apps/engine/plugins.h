// Shared libraries with further types of layers. Only the user names them, never a job or a saved file.
#pragma once

#include <filesystem>

namespace shoal {

// Registers all of the file's types, or refuses it and registers none. A second call does nothing.
void load_plugin(const std::filesystem::path& file);

// Those that the variable SHOAL_PLUGINS names, with ':' between them.
void load_plugins_of_environment();

}  // namespace shoal
