#include "shoal/io/guess/unlike_files.h"

#include <algorithm>
#include <filesystem>

#include "shoal/io/file_patterns.h"
#include "shoal/io/guess/data_guess.h"
#include "shoal/io/header_names.h"

namespace shoal {
namespace {

constexpr Index kMostComparedFiles = 64;
constexpr SampleLimit kGlance{.rows = 200, .bytes = Index{1} << 20};

std::uintmax_t stored_size(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  return error ? 0 : size;
}

bool has_columns_of(const DataSample& table, const DataSample& other) {
  if (!table.has_header || !other.has_header) {
    return table.columns.size() == other.columns.size();
  }
  std::vector<std::string_view> names;
  for (const SampledColumn& column : other.columns) {
    names.emplace_back(column.name);
  }
  return std::ranges::all_of(table.columns, [&](const SampledColumn& column) {
    return column.name.empty() || !columns_named(names, column.name).empty();
  });
}

// The reader of events finds its three columns in each file anew.
bool is_alike(const DataSample& table, const DataSample& other) {
  return table.rows() == 0 || other.rows() == 0 || has_columns_of(table, other) ||
         (guess_data(table).is_event_log() && guess_data(other).events);
}

}  // namespace

SortedFiles set_apart_unlike_files(const std::vector<std::string>& patterns, const std::string& delimiter) {
  const std::vector<std::string> files = expand_file_patterns(patterns);
  if (files.size() == 1 || count_of(files) > kMostComparedFiles) {
    return {patterns};
  }
  // A compressed log may be smaller than its table of items.
  const auto claim_of = [&](const std::string& path) {
    const DataSample sample = sample_file(path, delimiter, kGlance);
    return std::pair(sample.rows() > 0 && guess_data(sample).doubt.empty(), stored_size(path));
  };
  std::vector<std::pair<bool, std::uintmax_t>> claims;
  std::ranges::transform(files, std::back_inserter(claims), claim_of);
  const DataSample log =
      sample_file(files[std::ranges::max_element(claims) - claims.begin()], delimiter, kGlance);
  SortedFiles sorted;
  for (const std::string& path : files) {
    const bool belongs = is_alike(log, sample_file(path, delimiter, kGlance));
    (belongs ? sorted.patterns : sorted.unlike).push_back(path);
  }
  return sorted.unlike.empty() ? SortedFiles{patterns} : sorted;
}

}  // namespace shoal
