#include "shoal/io/file_patterns.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/stream/data_cache.h"
#include "shoal/io/text.h"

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

// What Spark, Dask and Shoal itself leave beside data, where even a pattern does not mean it.
bool is_marker(const fs::path& name) {
  return name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata" || DataCache::owns(name);
}

bool is_passed_over_in_folders(const fs::path& name) {
  constexpr std::array kStarts{".", "~$", "readme", "license", "licence", "thumbs.db", "desktop.ini"};
  constexpr std::array kEnds{"~", ".crc", ".md", ".md5", ".sha256", "$folder$"};
  const std::string text = lower_case(name.string());
  // A partition may be named _day=1.
  return (text.starts_with('_') && text.find('=') == std::string::npos) || is_marker(name) ||
         std::ranges::any_of(kStarts, [&](const char* start) { return text.starts_with(start); }) ||
         std::ranges::any_of(kEnds, [&](const char* end) { return text.ends_with(end); });
}

// Whether it was not there yet, under any name.
bool remember(const fs::path& path, std::set<fs::path>& seen) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  return seen.insert(error ? path : resolved).second;
}

void add_files_in(const fs::path& folder, std::set<fs::path>& visited, std::vector<std::string>& files) {
  if (!remember(folder, visited)) {
    return;
  }
  require(!is_present(folder / "_delta_log"),
          "{} is a Delta table, whose files may hold rows that were deleted; export it as Parquet",
          printable(folder.string()));
  std::error_code error;
  std::set<fs::path> paths;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.insert(entry->path());
  }
  require(!error, "cannot list {}: {}", printable(folder.string()), error.message());
  for (const fs::path& path : paths) {
    if (is_passed_over_in_folders(path.filename())) {
      continue;
    }
    if (fs::is_directory(path, error)) {
      add_files_in(path, visited, files);
    } else {
      files.push_back(path);
    }
  }
}

std::vector<std::string> files_of(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return {path};
  }
  std::set<fs::path> visited;
  std::vector<std::string> files;
  add_files_in(path, visited, files);
  std::sort(files.begin(), files.end());
  return files;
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
  std::erase_if(paths, [](const fs::path& path) { return is_marker(path.filename()); });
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
    bool has_files = false;
    for (const std::string& match : matches_of(pattern)) {
      for (const std::string& path : files_of(match)) {
        has_files = true;
        if (remember(path, seen)) {
          files.push_back(path);
        }
      }
    }
    require(has_files, "{}: there is no data file in this folder", printable(pattern));
  }
  return files;
}

std::optional<std::string> first_file_in_both(const std::vector<std::string>& patterns,
                                              const std::vector<std::string>& others) {
  std::set<fs::path> seen;
  try {
    for (const std::string& path : expand_file_patterns(others)) {
      remember(path, seen);
    }
  } catch (const InputError&) {
    return std::nullopt;
  }
  for (const std::string& path : expand_file_patterns(patterns)) {
    if (!remember(path, seen)) {
      return path;
    }
  }
  return std::nullopt;
}

}  // namespace shoal
