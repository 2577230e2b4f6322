#include "shoal/io/row_files.h"

#include <bit>
#include <filesystem>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/row_reader.h"

namespace shoal {
namespace {

// Checkpoints hold the result, so a change here keeps their runs from resuming.
RandomKey with_row(RandomKey hash, const RowBlock& row) {
  for (const RowColumn& column : row.columns) {
    hash = hash.with(count_of(column.ids));
    for (const auto* integers : {&column.ids, &column.times}) {
      for (const std::int64_t value : *integers) {
        hash = hash.with(value);
      }
    }
    for (const auto* reals : {&column.numbers, &column.weights}) {
      for (const float value : *reals) {
        hash = hash.with(std::bit_cast<std::int32_t>(value));
      }
    }
  }
  return hash;
}

std::uintmax_t size_of_regular_file(const std::string& path) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  require(!error, "{}: rows are read more than once, so they must be in a regular file, not a pipe",
          printable(path));
  return bytes;
}

RowFiles read_all(const std::vector<std::string>& paths, const RowFormat& format, const RowReading& reading) {
  RowFiles found{format};
  const NumberStatistics none(format);
  RowReader::Survey survey{{}, none};
  RandomKey hash(0);
  RowBlock row = format.empty_block();
  std::vector<std::string> without_rows;
  for (const std::string& path : paths) {
    RowFiles::File file{path, size_of_regular_file(path), found.rows};
    for (RowReader reader(path, format, reading, none, &survey); reader.next(); ++file.rows) {
      row.clear();
      reader.append_to(row);
      hash = with_row(hash, row);
    }
    found.rows += file.rows;
    if (file.rows > 0) {
      found.files.push_back(std::move(file));
    } else {
      without_rows.push_back(printable(path));
    }
  }
  found.reading = survey.notes.settle(found.rows);
  found.statistics = survey.statistics;
  if (!without_rows.empty()) {
    const std::string message = without_rows.size() == 1
                                    ? fmt::format("{} has no rows", without_rows.front())
                                    : fmt::format("{} files have no rows, the first being {}",
                                                  without_rows.size(), without_rows.front());
    require(found.rows > 0, "{}", message);
    found.warnings.push_back(message);
  }
  for (const std::string& warning : survey.notes.warnings()) {
    found.warnings.push_back(warning);
  }
  found.fingerprint = hash.bits64(found.rows);
  return found;
}

}  // namespace

RowFiles survey_rows(const std::vector<std::string>& patterns, const RowFormat& format) {
  const std::vector<std::string> paths = expand_file_patterns(patterns);
  const RowFiles found = read_all(paths, format, {});
  // The fingerprint is of times as they are meant, which only the end of the first pass tells.
  return found.reading == RowReading{} ? found : read_all(paths, format, found.reading);
}

}  // namespace shoal
