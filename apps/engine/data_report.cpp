#include "shoal/engine/data_report.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "shoal/framework/error.h"
#include "shoal/io/column_options.h"
#include "shoal/io/events/catalogue.h"
#include "shoal/io/events/event_log.h"
#include "shoal/io/guess/data_guess.h"
#include "shoal/io/guess/unlike_files.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;
using Type = ColumnSpec::Type;
using Cell = std::span<const std::string>;

// Without the digits that widening adds.
Json number_of(float number) {
  return std::isnan(number) ? Json() : Json::parse(fmt::to_string(number));
}

// Reads sampled cells with the reader that training uses.
class SampleReader {
 public:
  SampleReader(const DataSample& sample, std::size_t place, const ColumnGuess& guess,
               const RowReading& reading, RowNotes* notes)
      : column_(sample.columns[place]),
        guess_(guess),
        format_{.decimal_mark =
                    sample.is_parquet ? RowFormat::DecimalMark::point : RowFormat::DecimalMark::automatic},
        reader_(format_, guess.spec, reading, notes,
                [&sample, place] { return fmt::format("{}, {}", sample.name, shown_name(sample, place)); }) {}

  Json read(Index row) {
    const Cell cell = column_.cell(row);
    if (guess_.spec.type == Type::id_list) {
      return read_list(cell);
    }
    if (guess_.width > 1) {
      Json numbers = Json::array();
      for (const std::string& value : cell) {
        numbers.push_back(number_of(reader_.number(value)));
      }
      return numbers;
    }
    if (cell.empty() || std::ranges::count(guess_.spec.missing, cell.front()) > 0) {
      return {};
    }
    if (guess_.spec.type == Type::time) {
      return reader_.time(cell.front());
    }
    return guess_.spec.is_numeric() ? number_of(reader_.number(cell.front())) : read_id(cell.front());
  }

 private:
  // A hash would say nothing, so it is shown by its text.
  Json read_id(std::string_view text) {
    const std::optional<Id> id = reader_.id(text);
    if (!id) {
      return {};
    }
    return parse_id(text)->is_hashed ? Json(text) : Json(*id);
  }

  Json read_list(Cell cell) {
    Json ids = Json::array();
    const auto add = [&](std::string_view entry) {
      const bool is_weighted = !guess_.spec.weight_separator.empty();
      if (Json id = read_id(is_weighted ? entry.substr(0, entry.rfind(guess_.spec.weight_separator)) : entry);
          !id.is_null()) {
        ids.push_back(std::move(id));
      }
    };
    if (guess_.spec.separator.empty()) {
      std::ranges::for_each(cell, add);
    } else if (!cell.empty()) {
      ListEntries entries(cell.front(), guess_.spec.separator);
      while (const std::optional<std::string_view> entry = entries.next()) {
        add(*entry);
      }
    }
    return ids;
  }

  const SampledColumn& column_;
  const ColumnGuess& guess_;
  RowFormat format_;
  CellReader reader_;
};

// As in training, all cells settle what a date or a comma means before any is shown. None if they cannot.
Json values_of(const DataSample& sample, std::size_t place, const ColumnGuess& guess, Index rows,
               Json& warnings) {
  Json values = Json::array();
  try {
    RowNotes notes;
    SampleReader surveyor(sample, place, guess, {}, &notes);
    for (Index row = 0; row < sample.rows(); ++row) {
      surveyor.read(row);
    }
    SampleReader reader(sample, place, guess, notes.settle(sample.rows()), nullptr);
    for (Index row = 0; row < rows; ++row) {
      values.push_back(reader.read(row));
    }
    std::ranges::copy(notes.warnings(), std::back_inserter(warnings));
  } catch (const InputError& error) {
    warnings.push_back(
        fmt::format("{} cannot be read as it is: {}", shown_name(sample, place), error.what()));
  }
  return values;
}

Json cells_of(const SampledColumn& column, Index rows) {
  Json cells = Json::array();
  for (Index row = 0; row < rows; ++row) {
    const Cell cell = column.cell(row);
    if (column.is_list()) {
      cells.push_back(std::vector(cell.begin(), cell.end()));
    } else {
      cells.push_back(cell.empty() ? Json() : Json(cell.front()));
    }
  }
  return cells;
}

Json describe_column(const DataSample& sample, std::size_t place, const ColumnGuess& guess, Index rows,
                     Json& warnings) {
  const SampledColumn& column = sample.columns[place];
  const bool is_readable = guess.unreadable.empty();
  Json report{{"number", place + 1},
              {"name", sample.has_header ? Json(column.name) : Json()},
              {"type", is_readable ? Json(name_of(guess.spec.type)) : Json()},
              {"missing", static_cast<double>(guess.missing_rows) / static_cast<double>(sample.rows())},
              {"distinct", guess.distinct}};
  const auto add_any = [&](const char* key, const std::string& text) {
    if (!text.empty()) {
      report[key] = text;
    }
  };
  add_any("stored_as", column.stored ? column.stored->stored_as : "");
  add_any("separator", guess.spec.separator);
  add_any("weight_separator", guess.spec.weight_separator);
  add_any("left_out", is_readable ? guess.left_out : guess.unreadable);
  add_any("remark", guess.remark);
  if (guess.spec.positive_from) {
    report["positive_from"] = number_of(*guess.spec.positive_from);
  }
  report["values"] = is_readable ? values_of(sample, place, guess, rows, warnings) : Json::array();
  report["cells"] = cells_of(column, rows);
  return report;
}

Json describe_events(const std::vector<std::string>& patterns, const EventLogFormat& format) {
  Index events = 0;
  Index users = 0;
  Index longest = 0;
  std::int64_t first_time = std::numeric_limits<std::int64_t>::max();
  std::int64_t last_time = std::numeric_limits<std::int64_t>::min();
  ItemCounter items;
  const auto take = [&](Id /*user*/, const Events& own) {
    events += own.count;
    ++users;
    longest = std::max(longest, own.count);
    first_time = std::min(first_time, own.time(0));
    last_time = std::max(last_time, own.time(own.count - 1));
    for (Index event = 0; event < own.count; ++event) {
      items.add(own.item(event), 1);
    }
  };
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  DataCache cache("");
  const LogSummary log = read_event_log(*alone, patterns, format, {cache}, take);
  return {{"events", events},
          {"users", users},
          {"items", std::move(items).finish(*alone).items.size()},
          {"items_with_text_ids", log.item_names.size()},
          {"most_events_of_a_user", longest},
          {"first_time", first_time},
          {"last_time", last_time},
          {"warnings", log.warnings}};
}

// Rows with a label may be far too many to load, and need not be a sound event log.
Json describe_any_events(const DataSample& sample, const DataGuess& guess, const std::string& delimiter) {
  constexpr Index kMostBytesWithLabel = Index{16} << 20;
  if (!guess.events || (!guess.is_event_log() && sample.stored_bytes > kMostBytesWithLabel)) {
    return Json::object();
  }
  try {
    return describe_events(sample.files, event_format(sample, *guess.events, delimiter));
  } catch (const InputError&) {
    if (guess.is_event_log()) {
      throw;
    }
    return Json::object();
  }
}

}  // namespace

Json describe_data(const std::vector<std::string>& patterns, const std::string& delimiter, Index rows) {
  Json report{{"kind", "events"}, {"path", fmt::to_string(fmt::join(patterns, " "))}};
  std::error_code ignored;
  // A pipe can be read only once.
  if (std::filesystem::is_other(patterns.front(), ignored)) {
    report.update(describe_events(patterns, {.delimiter = delimiter}));
    return report;
  }
  const SortedFiles sorted = set_apart_unlike_files(patterns, delimiter);
  const DataSample sample = sample_data({sorted.patterns, delimiter, rows});
  DataGuess guess = guess_data(sample);
  leave_out_partial_columns(sorted, sample, guess);
  report["kind"] = guess.is_event_log() ? "events" : "rows";
  report["files"] = sample.files.size();
  report["format"] = sample.is_parquet ? "parquet" : "text";
  if (!sample.is_parquet) {
    report["delimiter"] = sample.delimiter;
    report["header"] = sample.has_header;
  }
  report["sampled_rows"] = sample.rows();
  report["sample_is_whole"] = sample.is_whole;
  report.update(describe_any_events(sample, guess, delimiter));

  // Those of an event log come from reading all of it.
  Json warnings = guess.is_event_log() ? report["warnings"] : Json(sample.warnings);
  std::ranges::copy(guess.warnings, std::back_inserter(warnings));
  for (const UnlikeFile& file : sorted.unlike) {
    report["files_left_out"].push_back(file.path);
  }
  Json columns = Json::array();
  for (std::size_t place = 0; place < sample.columns.size(); ++place) {
    columns.push_back(
        describe_column(sample, place, guess.columns[place], std::min(rows, sample.rows()), warnings));
  }
  report["warnings"] = warnings;
  report["columns"] = columns;
  return report;
}

}  // namespace shoal
