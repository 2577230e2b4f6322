#include "shoal/engine/plugins.h"

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>

#include "shoal/engine/elf_section.h"
#include "shoal/engine/own_layers.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

// Before it is loaded, so that no code of a library that does not fit is ever run.
void require_fit(const fs::path& file) {
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  require(status.type() != fs::file_type::not_found, "there is no such file");
  require(!error, "{}", error.message());
  require(fs::is_regular_file(status), "it is not a file");
  const std::optional<std::string> section = read_elf_section(file, SHOAL_PLUGIN_SECTION);
  if (!section) {
    refuse("it is a library, but not a plugin of Shoal: it has no SHOAL_PLUGIN");
  }
  const std::string stamp = section->substr(0, section->find('\0'));
  require(stamp == SHOAL_PLUGIN_STAMP, "it was built against Shoal {}, but this is Shoal {}; build it again",
          printable(stamp), SHOAL_PLUGIN_STAMP);
}

// The library stays for good, as its layers may be in use.
std::vector<LayerType> types_of(const fs::path& file) {
  // A name without a folder would be searched for.
  void* library = dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    refuse("it does not load: {}", dlerror());
  }
  using ListTypes = void (*)(std::vector<LayerType>*);
  const auto list_types = reinterpret_cast<ListTypes>(dlsym(library, "shoal_plugin_types"));
  require(list_types != nullptr, "it does not export shoal_plugin_types, which SHOAL_PLUGIN defines");
  std::vector<LayerType> types;
  list_types(&types);
  return types;
}

}  // namespace

void load_plugin(const fs::path& file) {
  const std::string origin = fmt::format("plugin {}", printable(file.string()));
  try {
    require_fit(file);
    add_own_types(types_of(file), origin);
  } catch (const InputError& error) {
    refuse("{}: {}", origin, error.what());
  }
}

void load_plugins_of_environment() {
  const char* variable = secure_getenv("SHOAL_PLUGINS");
  std::istringstream files(variable != nullptr ? variable : "");
  try {
    for (std::string file; std::getline(files, file, ':');) {
      if (!file.empty()) {
        load_plugin(file);
      }
    }
  } catch (const InputError& error) {
    refuse("SHOAL_PLUGINS: {}", error.what());
  }
}

}  // namespace shoal
