#include "shoal/io/events/text_events.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"
#include "shoal/framework/suggest.h"
#include "shoal/framework/wording.h"
#include "shoal/io/events/event_columns.h"
#include "shoal/io/text.h"
#include "shoal/io/text_source.h"
#include "shoal/io/value_kinds.h"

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

class FileReader {
 public:
  FileReader(const std::string& path, EventIntake& intake)
      : reader_(open_text(path), intake.format().delimiter), format_(intake.format()), intake_(intake) {
    intake.locate_by([this] { return reader_.where(); });
    if (format_.multiline == false) {
      reader_.keep_cells_on_one_line();
    }
  }

  void read() {
    std::optional<EventColumns> columns = find_event_columns(reader_, format_);
    if (!columns) {
      return;
    }
    columns_ = std::move(*columns);
    intake_.take_places({columns_.user, columns_.item, columns_.time}, reader_.name());
    places_ = columns_.in_role_order();
    // Where the first row ends in a missing value.
    for (const std::size_t place : places_) {
      columns_.width = std::max(columns_.width, place == EventColumns::kAbsent ? 0 : place + 1);
    }
    if (columns_.header.empty()) {
      add_row();
    }
    constexpr Index kRowsBetweenChecks = 4096;
    for (Index row = 0; reader_.next(); ++row) {
      if (row % kRowsBetweenChecks == 0) {
        check_interruption();
      }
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
             counted(count_of(cells), "cell"), columns_.header.empty() ? "first row" : "header",
             columns_.width, excerpt(reader_.delimiter()),
             cells.size() > columns_.width ? "; put quotes around a cell that holds the delimiter" : "");
    }
    if (!std::exchange(has_extra_cells_, true)) {
      intake_.warn("extra cell in " + reader_.name(),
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
             return as_time(splitter.cells()[columns_.time]).has_value();
           });
  }

  void add_row() {
    const Index lines = reader_.through_row().lines - reader_.before_row().lines;
    if (lines > 1 && !format_.multiline && outer_lines_are_events()) {
      refuse_ambiguous_quotes(reader_.name(), reader_.line(), lines, "data");
    }
    check_width();
    const auto cells = reader_.cells();
    std::size_t role = 0;
    try {
      for (; role < places_.size(); ++role) {
        intake_.set(role, places_[role] < cells.size() ? cells[places_[role]] : std::string_view());
      }
    } catch (const InputError& error) {
      refuse("{}, column {} ({}): {}{}", reader_.where(), places_[role] + 1, intake_.describe(role),
             error.what(), layout_hint(role));
    }
    intake_.add_event();
    has_events_ = true;
  }

  // A failure in the very first event more likely lies in the layout than in the row.
  std::string layout_hint(std::size_t role) const {
    if (has_events_ || role >= EventIntake::kFirstValue) {
      return {};
    }
    const bool may_be_header = columns_.header.empty() && !format_.header;
    return fmt::format(". If the {0} is in another column, set data.{0}_column{1}", EventIntake::kNouns[role],
                       may_be_header ? "; if this row is a header, set data.header = true" : "");
  }

  DelimitedReader reader_;
  const EventLogFormat& format_;
  EventIntake& intake_;
  EventColumns columns_;
  std::vector<std::size_t> places_;  // By role.
  bool has_events_ = false;
  bool has_extra_cells_ = false;
};

}  // namespace

void read_text_events(const std::string& path, EventIntake& intake) {
  const Index events_before = intake.events();
  FileReader reader(path, intake);
  try {
    reader.read();
  } catch (const InputError& error) {
    const std::string hint = intake.events() == events_before ? movielens_hint(path) : "";
    refuse("{}{}", hint, error.what());
  }
}

}  // namespace shoal
