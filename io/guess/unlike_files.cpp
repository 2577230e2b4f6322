#include "shoal/io/guess/unlike_files.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/guess/column_names.h"
#include "shoal/io/guess/file_roles.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"

namespace shoal {
namespace {

constexpr std::size_t kComparedAtEachEnd = 256;
constexpr SampleLimit kLongLook{.rows = 100'000, .bytes = Index{64} << 20};
constexpr SampleLimit kGlance{.rows = 200, .bytes = Index{1} << 20};

// Files with the same names of columns, and the same columns blank, are judged as one.
using LayoutKey = std::vector<std::pair<std::string, bool>>;

struct Layout {
  DataSample sample;  // Of its first file.
  std::vector<std::string> files;
  std::optional<DataGuess> guess;  // Nothing if it lacks the label that was asked for.
  bool is_for_training = false;
  Index stored_bytes = 0;

  // A table of users may well have a column of 0 and 1, but is unlikely to name it as a label.
  int sureness() const {
    if (!guess || !guess->doubt.empty()) {
      return 0;
    }
    const bool is_unnamed = guess->target && !label_rank(sample.columns[*guess->target].name);
    return sample.has_header && is_unnamed ? 1 : 2;
  }

  // Size comes last: a compressed log may be smaller than its table of items.
  auto claim() const { return std::tuple(guess.has_value(), sureness(), is_for_training, stored_bytes); }
};

// Test files often have -1 in place of their labels.
bool is_blank(const SampledColumn& column, bool minus_one_is_blank = true) {
  return std::ranges::all_of(column.values, [&](const std::string& value) {
    return looks_missing(value) || value == "?" || (minus_one_is_blank && value == "-1");
  });
}

LayoutKey layout_key(const DataSample& sample) {
  LayoutKey key;
  for (const SampledColumn& column : sample.columns) {
    key.emplace_back(column.name, is_blank(column));
  }
  return key;
}

// The column of `other` that a job would read for this one of `table`.
const SampledColumn* counterpart(const DataSample& table, std::size_t place, const DataSample& other) {
  const std::string& name = table.columns[place].name;
  if (name.empty()) {
    return place < other.columns.size() ? &other.columns[place] : nullptr;
  }
  const std::vector<std::size_t> places = columns_named(names_of(other), name);
  return places.empty() ? nullptr : &other.columns[places.front()];
}

// Empty if a job for the log can read the other files too.
std::string difference(const Layout& log, const Layout& layout) {
  const DataSample& table = log.sample;
  const DataSample& other = layout.sample;
  const bool has_events = log.guess && log.guess->is_event_log();
  // The reader of events finds its three columns in each file anew.
  if (&layout == &log || (has_events && layout.guess && layout.guess->events)) {
    return {};
  }
  if (table.has_header != other.has_header) {
    return fmt::format("it has {} header, unlike {}", other.has_header ? "a" : "no", table.name);
  }
  std::size_t shared = 0;
  for (std::size_t place = 0; place < table.columns.size(); ++place) {
    shared += counterpart(table, place, other) != nullptr ? 1 : 0;
  }
  const bool has_target = log.guess && log.guess->target;
  const bool may_lack_some = has_target && table.has_header;
  const bool has_enough = may_lack_some ? 2 * shared > table.columns.size() : shared == table.columns.size();
  if (!has_enough || (!table.has_header && shared != other.columns.size())) {
    return fmt::format("it has other columns than {}", table.name);
  }
  if (has_target && counterpart(table, *log.guess->target, other) == nullptr) {
    return fmt::format("it has no labels in {}", shown_name(table, *log.guess->target));
  }
  return {};
}

// For a file with the log's columns. Its labels may begin further down than a glance reaches.
std::string lack_of_labels(const Layout& log, const Layout& layout, const std::string& path,
                           const std::string& delimiter) {
  if (&layout == &log || !log.guess || !log.guess->target) {
    return {};
  }
  const std::size_t target = *log.guess->target;
  const bool minus_one_is_blank = !std::ranges::binary_search(log.guess->columns[target].numbers, -1);
  const auto lacks_them = [&](const DataSample& sample) {
    const SampledColumn* labels = counterpart(log.sample, target, sample);
    return labels == nullptr || is_blank(*labels, minus_one_is_blank);
  };
  if (!lacks_them(layout.sample)) {
    return {};
  }
  const DataSample more = sample_file(path, delimiter, kLongLook);
  return lacks_them(more)
             ? fmt::format("it has no labels in {}{}", shown_name(log.sample, target),
                           more.is_whole ? "" : fmt::format(" of its first {} rows", more.rows()))
             : "";
}

struct Glances {
  std::vector<Layout> layouts;
  std::vector<UnlikeFile> without_rows;
  std::vector<UnlikeFile> empty_tests;
};

Glances glance_at(const std::vector<std::string>& files, const std::string& delimiter) {
  const std::vector<bool> held_out = are_held_out(files);
  Glances glances;
  std::map<LayoutKey, std::size_t> places;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (std::min(i, files.size() - 1 - i) >= kComparedAtEachEnd) {
      continue;
    }
    DataSample sample;
    std::string cause = "it has no rows";
    try {
      sample = sample_file(files[i], delimiter, kGlance);
      if (sample.rows() == 0 && sample.warnings.empty() && held_out[i]) {
        glances.empty_tests.push_back({files[i], cause});
        continue;
      }
    } catch (const InputError& error) {
      cause = error.what();
    }
    if (sample.rows() == 0) {
      glances.without_rows.push_back({files[i], cause});
      continue;
    }
    const auto [found, is_new] = places.emplace(layout_key(sample), glances.layouts.size());
    if (is_new) {
      glances.layouts.push_back({std::move(sample)});
    }
    Layout& layout = glances.layouts[found->second];
    layout.files.push_back(files[i]);
    layout.is_for_training = layout.is_for_training || !held_out[i];
    layout.stored_bytes += size_of_file(files[i]);
  }
  return glances;
}

std::optional<DataGuess> guess_if_labelled(const DataSample& sample, const std::string& label) {
  try {
    return guess_data(sample, label);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

SortedFiles set_apart_unlike_files(const std::vector<std::string>& patterns, const std::string& delimiter,
                                   const std::string& label) {
  std::vector<std::string> files = expand_file_patterns(patterns);
  Glances glances = files.size() > 1 ? glance_at(files, delimiter) : Glances();
  if (glances.layouts.empty()) {
    return {patterns};
  }
  for (Layout& layout : glances.layouts) {
    layout.guess = guess_if_labelled(layout.sample, label);
  }
  const Layout& log = *std::ranges::max_element(glances.layouts, {}, &Layout::claim);

  SortedFiles sorted{.unlike = glances.empty_tests};
  std::set<std::filesystem::path> extensions;
  for (const Layout& layout : glances.layouts) {
    const std::string of_all = difference(log, layout);
    for (const std::string& path : layout.files) {
      const std::string cause = of_all.empty() ? lack_of_labels(log, layout, path, delimiter) : of_all;
      if (cause.empty()) {
        extensions.insert(std::filesystem::path(path).extension());
      } else {
        sorted.unlike.push_back({path, cause});
      }
    }
    if (of_all.empty()) {
      sorted.layouts.push_back(layout.sample);
    }
  }
  // A damaged part of the log stays, so that it is an error.
  std::ranges::copy_if(glances.without_rows, std::back_inserter(sorted.unlike), [&](const UnlikeFile& file) {
    return !extensions.contains(std::filesystem::path(file.path).extension());
  });
  std::erase_if(files, [&](const std::string& path) {
    return std::ranges::count(sorted.unlike, path, &UnlikeFile::path) > 0;
  });
  sorted.patterns = sorted.unlike.empty() ? patterns : files;
  return sorted;
}

void leave_out_partial_columns(const SortedFiles& files, const DataSample& sample, DataGuess& guess) {
  for (std::size_t place = 0; place < sample.columns.size() && guess.target; ++place) {
    const auto lacking = std::ranges::find_if(
        files.layouts, [&](const DataSample& other) { return counterpart(sample, place, other) == nullptr; });
    if (lacking != files.layouts.end() && place != guess.target) {
      guess.columns[place].left_out = fmt::format("not in {}", lacking->name);
      guess.warnings.push_back(
          fmt::format("{} is left out, as it is not in {}", shown_name(sample, place), lacking->name));
    }
  }
}

}  // namespace shoal
