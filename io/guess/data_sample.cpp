#include "shoal/io/guess/data_sample.h"

#include <algorithm>
#include <filesystem>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/parquet/parquet_file.h"

namespace shoal {
namespace {

constexpr Index kSampleRows = 20'000;
constexpr Index kMostFiles = 8;
constexpr Index kMostBytes = Index{64} << 20;

void append(const DataSample& more, DataSample& sample) {
  sample.is_whole = sample.is_whole && more.is_whole;
  sample.warnings.insert(sample.warnings.end(), more.warnings.begin(), more.warnings.end());
  if (!std::ranges::equal(more.columns, sample.columns, {}, &SampledColumn::name, &SampledColumn::name) ||
      more.is_parquet != sample.is_parquet) {
    sample.warnings.push_back(
        fmt::format("{} has other columns than {}, and was not looked at", more.name, sample.name));
    return;
  }
  for (std::size_t place = 0; place < sample.columns.size(); ++place) {
    SampledColumn& column = sample.columns[place];
    for (Index row = 0; row < more.rows(); ++row) {
      std::ranges::copy(more.columns[place].cell(row), std::back_inserter(column.values));
      column.end_cell();
    }
  }
}

// Returns the bytes that it has added.
Index append_cells(const ParquetValues& values, SampledColumn& column) {
  Index bytes = 0;
  std::string buffer;
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index value = values.offsets[row]; value < values.offsets[row + 1]; ++value) {
      if (const std::string_view text = values.text(value, buffer); !text.empty()) {
        column.values.emplace_back(text);
        bytes += count_of(text) + Index{sizeof(std::string)};
      }
    }
    column.end_cell();
  }
  return bytes;
}

void sample_group(const ParquetFile& file, Index group, const SampleLimit& limit, DataSample& sample) {
  std::vector<std::unique_ptr<ParquetCursor>> cursors;
  for (std::size_t place = 0; place < file.columns().size(); ++place) {
    cursors.push_back(file.columns()[place].list_depth <= 1 ? file.open(group, place) : nullptr);
  }
  constexpr Index kRun = 64;
  for (Index left = file.rows(group); left > 0 && !limit.is_reached_by(sample);) {
    const Index run = std::min({left, kRun, limit.rows - sample.rows()});
    for (std::size_t place = 0; place < cursors.size(); ++place) {
      SampledColumn& column = sample.columns[place];
      sample.bytes += run * Index{sizeof(Index)};
      if (cursors[place]) {
        sample.bytes += append_cells(cursors[place]->read(run), column);
      } else {
        column.offsets.resize(column.offsets.size() + run);
      }
    }
    left -= run;
  }
}

}  // namespace

std::vector<std::string_view> names_of(const DataSample& sample) {
  std::vector<std::string_view> names;
  for (const SampledColumn& column : sample.columns) {
    names.emplace_back(column.name);
  }
  return names;
}

Index size_of_file(const std::string& path) {
  std::error_code error;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
  return error ? 0 : size;
}

DataSample sample_parquet(const std::string& path, const SampleLimit& limit) {
  const ParquetFile file(path);
  DataSample sample{.name = file.name(), .is_parquet = true, .rows_at_least = file.rows()};
  for (const ParquetColumn& column : file.columns()) {
    sample.columns.push_back({column.name, column});
  }
  for (Index group = 0; group < file.groups() && !limit.is_reached_by(sample); ++group) {
    if (file.rows(group) > 0) {
      sample_group(file, group, limit, sample);
    }
  }
  sample.is_whole = sample.rows() == file.rows();
  return sample;
}

DataSample sample_file(const std::string& path, const std::string& delimiter, const SampleLimit& limit) {
  return is_parquet(path) ? sample_parquet(path, limit) : sample_text(path, delimiter, limit);
}

DataSample sample_data(const SampleRequest& request) {
  const std::vector<std::string> files = expand_file_patterns(request.patterns);
  const Index turns = std::min(count_of(files), kMostFiles);
  const SampleLimit limit{std::max(kSampleRows / turns, request.least_rows), kMostBytes / turns};

  DataSample sample;
  Index opened = 0;
  Index opened_rows = 0;
  Index opened_bytes = 0;
  for (Index turn = 0; turn < turns; ++turn) {
    // Files without rows, which writers of partitions leave, do not use up the turn.
    const Index end = (turn + 1) * count_of(files) / turns;
    for (Index number = turn * count_of(files) / turns; number < end; ++number) {
      const std::string& path = files[number];
      DataSample part = sample_file(path, request.delimiter, limit);
      ++opened;
      opened_rows += part.rows_at_least;
      opened_bytes += size_of_file(path);
      if (part.rows() == 0 && !part.warnings.empty()) {
        refuse("{}", part.warnings.front());
      }
      if (part.rows() == 0) {
        continue;
      }
      if (sample.rows() == 0) {
        sample = std::move(part);
      } else {
        append(part, sample);
      }
      break;
    }
  }
  require(sample.rows() > 0, "{}: there are no rows here", printable(request.patterns.front()));

  sample.files = files;
  for (const std::string& path : files) {
    sample.stored_bytes += size_of_file(path);
  }
  sample.is_whole = sample.is_whole && opened == count_of(files);
  const double scale =
      static_cast<double>(sample.stored_bytes) / static_cast<double>(std::max<Index>(opened_bytes, 1));
  sample.rows_at_least =
      std::max(sample.rows(), static_cast<Index>(static_cast<double>(opened_rows) * scale));
  return sample;
}

}  // namespace shoal
