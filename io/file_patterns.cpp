#include "shoal/io/file_patterns.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWildcards = "*?[";

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Escapes the leading folders that exist, so that a glob works inside a folder such as "logs [old]".
std::string with_literal_folders(const std::string& pattern) {
  std::size_t literal_size = 0;
  std::size_t slash = pattern.find('/');
  while (slash != std::string::npos && is_present(pattern.substr(0, slash + 1))) {
    literal_size = slash + 1;
    slash = pattern.find('/', literal_size);
  }
  std::string escaped;
  for (const char letter : pattern.substr(0, literal_size)) {
    if (letter == '\\' || kWildcards.find(letter) != std::string_view::npos) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return escaped + pattern.substr(literal_size);
}

std::vector<std::string> matches_of(const std::string& pattern) {
  require(!pattern.empty(), "a data file's name is empty");
  std::error_code error;
  if (fs::exists(pattern, error)) {
    return {pattern};
  }
  require(pattern.find_first_of(kWildcards) != std::string::npos, "{}: {}", printable(pattern),
          error ? error.message() : "no such file");

  glob_t found{};
  std::vector<std::string> paths;
  if (glob(with_literal_folders(pattern).c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  require(!paths.empty(), "{}: no file matches this pattern", printable(pattern));
  // Not glob's own order, which follows the locale and so could differ between ranks.
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

std::vector<std::string> expand_file_patterns(const std::vector<std::string>& patterns) {
  require(!patterns.empty(), "no data file is given");
  std::vector<std::string> files;
  std::set<fs::path> seen;
  for (const std::string& pattern : patterns) {
    for (const std::string& path : matches_of(pattern)) {
      std::error_code error;
      require(!fs::is_directory(path, error), "{} is a folder: name a file in it, or a pattern such as {}",
              printable(path), printable((fs::path(path) / "*.csv").string()));
      const fs::path resolved = fs::canonical(path, error);
      if (seen.insert(error ? fs::path(path) : resolved).second) {
        files.push_back(path);
      }
    }
  }
  return files;
}

}  // namespace shoal
