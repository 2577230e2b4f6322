#include "missing_libraries.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

namespace shoal::launcher {
namespace {

std::string read_to_end(int descriptor) {
  std::string text;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count <= 0) {
      return text;
    }
    text.append(block.data(), count);
  }
}

// What `ldd` prints. No code of the program or its libraries runs.
std::string loader_listing(const std::filesystem::path& program) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    return {};
  }
  const auto [reading, writing] = ends;
  const pid_t child = fork();
  if (child == 0) {
    dup2(writing, STDOUT_FILENO);
    dup2(writing, STDERR_FILENO);
    setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
    execl(program.c_str(), program.c_str(), nullptr);
    _exit(1);
  }
  close(writing);
  std::string listing = read_to_end(reading);
  close(reading);
  if (child > 0) {
    waitpid(child, nullptr, 0);
  }
  return listing;
}

}  // namespace

std::vector<std::string> missing_libraries(const std::filesystem::path& program) {
  std::vector<std::string> files;
  std::istringstream listing(loader_listing(program));
  for (std::string line; std::getline(listing, line);) {
    std::string file;
    std::istringstream(line) >> file;
    if (line.ends_with("=> not found") && std::ranges::find(files, file) == files.end()) {
      files.push_back(file);
    }
  }
  return files;
}

}  // namespace shoal::launcher
