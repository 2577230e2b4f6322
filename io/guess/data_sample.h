// The first rows of some files, with no job to say what their columns are.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/io/parquet/parquet_values.h"

namespace shoal {

struct SampledColumn {
  std::string name;                     // Empty if it has none.
  std::optional<ParquetColumn> stored;  // Of a Parquet file.
  // As text. An empty cell or a null has no value, and only a Parquet list has several.
  std::vector<std::string> values;
  std::vector<Index> offsets{0};

  Index rows() const { return count_of(offsets) - 1; }
  std::span<const std::string> cell(Index row) const {
    return std::span(values).subspan(offsets[row], offsets[row + 1] - offsets[row]);
  }
  void end_cell() { offsets.push_back(count_of(values)); }
  bool is_list() const { return stored && stored->list_depth > 0; }
};

struct DataSample {
  std::vector<std::string> files;  // All of them, sampled or not.
  Index stored_bytes = 0;          // Of all files.

  // Of the first file that has rows.
  std::string name;  // For messages.
  bool is_parquet = false;
  std::string delimiter;
  bool has_header = true;

  std::vector<SampledColumn> columns;
  Index bytes = 0;          // Of the values.
  bool is_whole = true;     // No row was left unread.
  Index rows_at_least = 0;  // In all files. A rough guess, unless the sample is whole.
  std::vector<std::string> warnings;

  Index rows() const { return columns.empty() ? 0 : columns.front().rows(); }
};

std::vector<std::string_view> names_of(const DataSample& sample);

// 0 if it cannot be told.
Index size_of_file(const std::string& path);

// Where the sample of one file ends.
struct SampleLimit {
  Index rows = 0;
  Index bytes = 0;

  bool is_reached_by(const DataSample& sample) const {
    return sample.rows() >= rows || sample.bytes >= bytes;
  }
};

struct SampleRequest {
  std::vector<std::string> patterns;
  std::string delimiter;  // Empty: found from each file.
  Index least_rows = 0;
};

// The first rows of up to eight files, spread over those that the patterns name: about 20,000 in all, and
// `least_rows` or more of each file, but at most about 64 MiB. An InputError if there is no row.
DataSample sample_data(const SampleRequest& request);

// Each takes one file.
DataSample sample_file(const std::string& path, const std::string& delimiter, const SampleLimit& limit);
DataSample sample_text(const std::string& path, const std::string& delimiter, const SampleLimit& limit);
DataSample sample_parquet(const std::string& path, const SampleLimit& limit);

}  // namespace shoal
