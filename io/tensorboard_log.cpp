#include "shoal/io/tensorboard_log.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <fstream>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/io/tensorboard_records.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kNamePrefix = "events.out.tfevents.";

// TensorBoard reads files in the order of their names.
fs::path file_of(const fs::path& folder, Index stamp) {
  return folder / fmt::format("{}{:010}.shoal", kNamePrefix, stamp);
}

// Of our own files: others may have put theirs beside them.
std::set<Index> stamps_in(const fs::path& folder) {
  std::set<Index> stamps;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    Index stamp = 0;
    if (name.starts_with(kNamePrefix)) {
      std::from_chars(name.data() + kNamePrefix.size(), name.data() + name.size(), stamp);
    }
    if (entry.path() == file_of(folder, stamp)) {
      stamps.insert(stamp);
    }
  }
  ensure(!error, "{}: cannot look into the folder: {}", folder.string(), error.message());
  return stamps;
}

bool holds_just(const fs::path& file, std::string_view contents) {
  constexpr std::size_t kPieceBytes = 1 << 20;
  std::ifstream input(file, std::ios::binary);
  std::string piece;
  for (; !contents.empty(); contents.remove_prefix(piece.size())) {
    piece.resize(std::min(kPieceBytes, contents.size()));
    if (!input.read(piece.data(), count_of(piece)) || !contents.starts_with(piece)) {
      return false;
    }
  }
  return input.peek() == std::ifstream::traits_type::eof();
}

// A TensorBoard that is running would never get past a file that has gone, so the file stays, with nothing.
void empty_file(const fs::path& file) {
  std::error_code error;
  if (!fs::is_empty(file, error)) {
    fs::resize_file(file, 0, error);
  }
  ensure(!error, "{}: cannot empty the file: {}", file.string(), error.message());
}

}  // namespace

TensorBoardLog::TensorBoardLog(fs::path folder, fs::path metric_log, const TimingLog& timings)
    : folder_(std::move(folder)), metric_log_(std::move(metric_log)), timings_(timings) {
  std::error_code error;
  fs::create_directories(folder_, error);
  ensure(!error, "{}: cannot make the folder: {}", folder_.string(), error.message());
  match_logs();
}

void TensorBoardLog::write(const LogLine& line) {
  if (advances(line)) {
    output_->append(record_of(line));
  } else {
    match_logs();
  }
}

bool TensorBoardLog::advances(const LogLine& line) {
  const auto [entry, is_first] = last_steps_.try_emplace(line.split, line.step);
  return std::exchange(entry->second, line.step) < line.step || is_first;
}

std::string TensorBoardLog::record_of(const LogLine& line) const {
  std::vector<std::pair<std::string, double>> scalars;
  const auto add = [&](std::string_view name, double value) {
    if (std::isfinite(value)) {
      scalars.emplace_back(fmt::format("{}/{}", line.split, name), value);
    }
  };
  for (const auto& [name, value] : line.values) {
    add(name, value);
  }
  const Timing timing = timings_.at(line.step);
  if (line.split == "train") {
    add(TimingLog::kSamplesPerSecond, timing.samples_per_second);
  }
  return tensorboard::scalars_record(line.step, timing.time, scalars);
}

void TensorBoardLog::match_logs() {
  last_steps_.clear();
  std::vector<Record> records;
  read_log(metric_log_, LogKind::metrics, [&](const LogLine& line, const std::string& /*text*/) {
    if (!advances(line)) {
      std::erase_if(records,
                    [&](const Record& old) { return old.split == line.split && old.step >= line.step; });
    }
    records.push_back({line.split, line.step, record_of(line)});
  });
  std::string contents = tensorboard::opening_records();
  for (Record& record : records) {
    contents += std::exchange(record.bytes, {});
  }

  std::set<Index> stamps = stamps_in(folder_);
  const Index newest = stamps.empty() ? 0 : *stamps.rbegin();
  if (holds_just(file_of(folder_, newest), contents)) {
    output_.emplace(file_of(folder_, newest));
    stamps.erase(newest);
  } else {
    // Readers keep their place in a file, so other contents need another name.
    output_.emplace(file_of(folder_, std::max<Index>(std::time(nullptr), newest + 1)));
    output_->append(contents);
  }
  for (const Index stamp : stamps) {
    empty_file(file_of(folder_, stamp));
  }
}

}  // namespace shoal
