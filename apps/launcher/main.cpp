// The installed bin/shoal. It becomes the program in libexec/, unless that lacks libraries: the dynamic
// loader would then name only the first, and not where to get it.
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <system_error>

#include "library_advice.h"
#include "missing_libraries.h"

namespace shoal::launcher {
namespace {

constexpr int kFailure = 1;

std::string describe(const std::vector<std::string>& files) {
  std::string text = "cannot find these libraries:";
  for (const std::string& file : files) {
    const auto known = kLibraryAdvice.find(file);
    text += "\n  " + file + ": ";
    text += known != kLibraryAdvice.end()
                ? known->second
                : "load the modules or install the packages that Shoal was built with";
  }
  return text;
}

[[noreturn]] void launch(char** arguments) {
  const std::filesystem::path prefix =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  const std::filesystem::path program = prefix / "libexec" / "shoal";
  const std::vector<std::string> missing = missing_libraries(program);
  if (!missing.empty()) {
    throw std::runtime_error(describe(missing));
  }
  execv(program.c_str(), arguments);
  throw std::system_error(errno, std::generic_category(), "cannot start " + program.string());
}

}  // namespace
}  // namespace shoal::launcher

int main(int /*argc*/, char** argv) {
  try {
    shoal::launcher::launch(argv);
  } catch (const std::exception& error) {
    // In one piece, since other ranks write too.
    std::cerr << "shoal: error: " + std::string(error.what()) + '\n';
    return shoal::launcher::kFailure;
  }
}
