#include "shoal/io/event_rows.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/event_columns.h"
#include "shoal/io/parquet/parquet_events.h"
#include "shoal/io/text.h"
#include "shoal/io/text_source.h"
#include "shoal/io/time_column.h"

namespace shoal {
namespace {

constexpr std::size_t kFewestEpochDigits = 9;

// For a file that could not be read, and is named like one that lies beside the MovieLens ratings.
std::string movielens_hint(const std::string& path) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kRatingsBeside{{
      {"movies.dat", "ratings.dat"},
      {"users.dat", "ratings.dat"},
      {"movies.csv", "ratings.csv"},
      {"links.csv", "ratings.csv"},
      {"u.item", "u.data"},
      {"u.user", "u.data"},
  }};
  const std::string name = std::filesystem::path(path).filename().string();
  for (const auto& [other, ratings] : kRatingsBeside) {
    if (name.starts_with(other)) {
      return fmt::format("MovieLens keeps its events in {}, not in {}. ", ratings, other);
    }
  }
  return {};
}

bool is_time(std::string_view cell) {
  try {
    parse_time(cell);
  } catch (const InputError&) {
    return false;
  }
  return true;
}

class FileReader {
 public:
  FileReader(const std::string& path, const EventLogFormat& format, EventRows& rows, TimeColumn& times)
      : reader_(open_text(path), format.delimiter), format_(format), rows_(rows), times_(times) {
    if (format.multiline == false) {
      reader_.keep_cells_on_one_line();
    }
  }

  void read() {
    std::optional<EventColumns> columns = find_event_columns(reader_, format_);
    if (!columns) {
      return;
    }
    columns_ = std::move(*columns);
    if (columns_.header.empty()) {
      add_row();
    }
    while (reader_.next()) {
      if (!repeats_header()) {
        add_row();
      }
    }
  }

 private:
  // As where files were joined with cat.
  bool repeats_header() const {
    const auto cells = reader_.cells();
    return !columns_.header.empty() && cells.front() == columns_.header.front() &&
           std::ranges::equal(cells.first(filled_width(cells)), columns_.header);
  }

  // An epoch time in its column shows that no cell before it has moved. Two rows run together have more
  // cells.
  bool has_harmless_extra_cell() const {
    const auto cells = reader_.cells();
    const std::size_t digits = short_number(cells[columns_.time]) < 0 ? 0 : cells[columns_.time].size();
    const bool time_is_last = columns_.time + 1 == columns_.width;
    return cells.size() == columns_.width + 1 && time_is_last && digits >= kFewestEpochDigits &&
           cells.back().size() < kFewestEpochDigits;
  }

  // A missing or an extra cell shifts the others, so as a rule only empty cells at the end may come and go.
  void check_width() {
    const auto cells = reader_.cells();
    if (cells.size() == columns_.padded_width ||
        (cells.size() >= columns_.width && filled_width(cells) <= columns_.width)) {
      return;
    }
    if (cells.size() < columns_.width || !has_harmless_extra_cell()) {
      refuse("{}: the row has {} where the {} has {}, split at {}{}", reader_.where(),
             cells.size() == 1 ? "1 cell" : fmt::format("{} cells", cells.size()),
             columns_.header.empty() ? "first row" : "header", columns_.width, excerpt(reader_.delimiter()),
             cells.size() > columns_.width ? "; put quotes around a cell that holds the delimiter" : "");
    }
    if (!std::exchange(has_extra_cells_, true)) {
      rows_.warnings.push_back(
          fmt::format("{}: ignored the extra cell {} after the time, and any later ones like it",
                      reader_.where(), excerpt(cells.back())));
    }
  }

  bool outer_lines_are_events() const {
    const auto lines = outer_lines_as_rows(reader_.text(), reader_.delimiter(), columns_.width);
    RowSplitter splitter(reader_.delimiter());
    splitter.keep_cells_on_one_line();
    return lines && std::ranges::all_of(*lines, [&](const std::string& line) {
             splitter.split(line);
             return is_time(splitter.cells()[columns_.time]);
           });
  }

  void add_row() {
    const Index lines = reader_.through_row().lines - reader_.before_row().lines;
    if (lines > 1 && !format_.multiline && outer_lines_are_events()) {
      refuse_ambiguous_quotes(reader_.name(), reader_.line(), lines, "data");
    }
    check_width();
    const auto cells = reader_.cells();
    std::string_view role = "user";
    std::size_t column = columns_.user;
    try {
      const std::uint32_t user = rows_.users.add(cells[column]);
      role = "item";
      column = columns_.item;
      const std::uint32_t item = rows_.items.add(cells[column]);
      role = "time";
      column = columns_.time;
      times_.add(cells[column], where_);
      rows_.pairs.push_back({user, item});
    } catch (const InputError& error) {
      refuse("{}, column {} (the {}): {}{}", reader_.where(), column + 1, role, error.what(),
             layout_hint(role));
    }
    has_events_ = true;
  }

  // A failure in the very first event more likely lies in the layout than in the row.
  std::string layout_hint(std::string_view role) const {
    if (has_events_) {
      return {};
    }
    const bool may_be_header = columns_.header.empty() && !format_.header;
    return fmt::format(". If the {0} is in another column, set data.{0}_column{1}", role,
                       may_be_header ? "; if this row is a header, set data.header = true" : "");
  }

  DelimitedReader reader_;
  const EventLogFormat& format_;
  EventRows& rows_;
  TimeColumn& times_;
  TimeColumn::Locator where_ = [this] {
    return reader_.where();
  };
  EventColumns columns_;
  bool has_events_ = false;
  bool has_extra_cells_ = false;
};

void read_text_events(const std::string& path, const EventLogFormat& format, EventRows& rows,
                      TimeColumn& times) {
  const std::size_t events_before = rows.pairs.size();
  FileReader reader(path, format, rows, times);
  try {
    reader.read();
  } catch (const InputError& error) {
    const std::string hint = rows.pairs.size() == events_before ? movielens_hint(path) : "";
    refuse("{}{}", hint, error.what());
  }
}

// These are ids like any other text, yet each probably stands for many.
void warn_of_merged_ids(const IdDictionary& ids, std::string_view role, std::vector<std::string>& warnings) {
  bool has_rounded = false;
  for (std::size_t number = 0; number < ids.ids().size(); ++number) {
    const std::string& text = ids.text(number);
    if (looks_missing(text)) {
      warnings.push_back(fmt::format(
          "all rows whose {0} is {1} count as one {0}; if it marks a missing id, remove those rows or set "
          "data.{0}_column to another column",
          role, excerpt(text)));
    }
    if (looks_rounded(text) && !has_rounded) {
      has_rounded = true;
      warnings.push_back(fmt::format(
          "the {0} {1} looks rounded by a spreadsheet, which merges {0}s; export the column as text", role,
          excerpt(text)));
    }
  }
}

bool could_be_rating(Timestamp time) {
  return time.seconds >= 0 && time.seconds <= 10;
}

}  // namespace

EventRows read_event_rows(const std::vector<std::string>& files, const EventLogFormat& format) {
  EventRows rows;
  TimeColumn times;
  std::vector<std::string> without_events;
  for (const std::string& path : files) {
    const std::size_t events_before = rows.pairs.size();
    if (is_parquet(path)) {
      read_parquet_events(ParquetFile(path), format, rows, times);
    } else {
      read_text_events(path, format, rows, times);
    }
    if (rows.pairs.size() == events_before) {
      without_events.push_back(printable(path));
    }
  }
  if (!without_events.empty()) {
    const std::string message = without_events.size() == 1
                                    ? fmt::format("{} has no events", without_events.front())
                                    : fmt::format("{} files have no events, the first being {}",
                                                  without_events.size(), without_events.front());
    require(!rows.pairs.empty(), "{}", message);
    rows.warnings.push_back(message);
  }
  rows.times = std::move(times).finish();
  warn_of_merged_ids(rows.users, "user", rows.warnings);
  warn_of_merged_ids(rows.items, "item", rows.warnings);
  if (std::ranges::all_of(rows.times, could_be_rating)) {
    rows.warnings.emplace_back("all times lie between 0 and 10, as ratings do; check data.time_column");
  }
  return rows;
}

}  // namespace shoal
