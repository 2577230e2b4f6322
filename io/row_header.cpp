#include "shoal/io/row_header.h"

#include <algorithm>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/text.h"
#include "shoal/io/value_kinds.h"

namespace shoal {
namespace {

// One column of the file that the job reads.
struct Source {
  const ColumnSpec* spec;
  std::string_view from;

  bool has_name() const { return !is_column_number(from); }
  bool is_optional() const { return spec->constant.has_value(); }
  // Of one without a name, from 0. Past any row if the number is 0 or huge.
  std::size_t place() const { return static_cast<std::size_t>(short_number(from) - 1); }
};

std::vector<Source> sources_of(const RowFormat& format) {
  std::vector<Source> sources;
  for (const ColumnSpec& spec : format.columns) {
    for (const std::string& from : spec.from) {
      if (spec.is_decoded()) {
        sources.push_back({&spec, from});
      }
    }
  }
  return sources;
}

// Moves past titles and comments, to the first row that names every column. If there is none, the row that
// comes nearest is taken for the header that was meant.
void move_to_named_header(DelimitedReader& reader, const RowFormat& format,
                          const std::vector<Source>& sources) {
  const auto is_missing = [&](const Source& source) {
    return source.has_name() && !source.is_optional() && columns_named(reader.cells(), source.from).empty();
  };
  const Index names = std::ranges::count_if(sources, &Source::has_name);
  std::string refusal;
  Index fewest_missing = names + 1;
  for (int skipped = 0; skipped <= kMostTitleRows; ++skipped) {
    const Index missing = std::ranges::count_if(sources, is_missing);
    if (missing == 0) {
      return;
    }
    if (missing < fewest_missing) {
      fewest_missing = missing;
      const Source& source = *std::ranges::find_if(sources, is_missing);
      refusal = fmt::format(
          "{}: found no column {} among {}, split at {}; set {} to its name or number{}", reader.where(),
          excerpt(source.from), listed(reader.cells()), excerpt(reader.delimiter()),
          source.spec->job_key("from"),
          missing == names ? fmt::format(", and {}.header = false if the file has no header", format.table)
                           : "");
    }
    if (!reader.next()) {
      break;
    }
  }
  refuse("{}", refusal);
}

bool is_value_of(const ColumnSpec& spec, std::string_view cell) {
  if (spec.type != ColumnSpec::Type::time) {
    const std::string word = lower_case(cell);
    // Not "y" or "t", which name columns as well.
    const bool is_truth = word == "true" || word == "false" || word == "yes" || word == "no";
    return is_truth || parse_number(cell) || looks_missing(cell) ||
           std::ranges::find(spec.missing, cell) != spec.missing.end();
  }
  return as_time(cell).has_value();
}

// What a row holds in the columns that a job takes by number.
struct Likeness {
  Index values = 0;  // Numbers and times where they belong.
  Index words = 0;   // Other text in those places.
  Index text_ids = 0;
  Index number_ids = 0;

  Likeness(Cells cells, const std::vector<Source>& sources) {
    for (const Source& source : sources) {
      const std::string_view cell = source.place() < cells.size() ? cells[source.place()] : "";
      if (cell.empty() || source.spec->type == ColumnSpec::Type::text) {
        continue;
      }
      if (source.spec->is_numeric() || source.spec->type == ColumnSpec::Type::time) {
        ++(is_value_of(*source.spec, cell) ? values : words);
      } else {
        ++(parse_number(cell) ? number_ids : text_ids);
      }
    }
  }

  // A word among ids that are numbers is more likely a bad cell.
  bool is_header() const { return words > 0 && values == 0 && number_ids == 0; }
  bool is_data() const { return values > 0 || (words == 0 && number_ids > 0 && text_ids == 0); }
};

// Where columns go by number, a title is a lone cell of words above a table. False at the end of the file.
bool move_past_titles(DelimitedReader& reader, const std::vector<Source>& sources, bool may_have_header) {
  const bool needs_more = std::ranges::any_of(sources, [](const Source& one) { return one.place() > 0; });
  for (int skipped = 0; skipped < kMostTitleRows && needs_more; ++skipped) {
    const Cells cells = reader.cells();
    const bool is_comment = cells.front().starts_with('#') && cells.size() == 1;
    const bool is_title = may_have_header && filled_width(cells) == 1 && !parse_number(cells.front()) &&
                          !Likeness(cells, sources).is_data();
    if (!is_comment && !is_title) {
      break;
    }
    if (!reader.next()) {
      return false;
    }
  }
  return true;
}

// Whether the current row is a header, where columns go by number.
bool is_at_header(const DelimitedReader& reader, const RowFormat& format, const std::vector<Source>& sources,
                  std::string& warning) {
  const Cells cells = reader.cells();
  const Likeness likeness(cells, sources);
  if (!format.header) {
    require(likeness.is_header() || (likeness.is_data() && !counts_from_zero(cells)),
            "{}: cannot tell whether {} is a header or the first row; set {}.header to true or false",
            reader.where(), listed(cells), format.table);
    return likeness.is_header();
  }
  if (*format.header && likeness.is_data() && likeness.words == 0 && !counts_from_zero(cells)) {
    warning = fmt::format("{}: the header {} looks like a row of data; if it is one, set {}.header = false",
                          reader.where(), listed(cells), format.table);
  }
  return *format.header;
}

// Nothing for an optional source that the file lacks.
std::optional<std::size_t> place_of(const Source& source, const DelimitedReader& reader,
                                    const RowFormat& format, std::size_t width) {
  if (!source.has_name()) {
    const bool is_copied = source.spec->type == ColumnSpec::Type::text;
    const std::size_t place =
        is_copied ? source.place() : format.spare.place_of(short_number(source.from), width);
    require(place < width || source.is_optional(), "{}: {} is {}, but the columns are numbered 1 to {}",
            reader.where(), source.spec->job_key("from"), source.from, width);
    return place < width ? std::optional(place) : std::nullopt;
  }
  const std::vector<std::size_t> places = columns_named(reader.cells(), source.from);
  if (places.size() > 1) {
    refuse("{}: {} may be column {} or {}; set {} to its number", reader.where(), excerpt(source.from),
           places[0] + 1, places[1] + 1, source.spec->job_key("from"));
  }
  return places.empty() ? std::nullopt : std::optional(places.front());
}

}  // namespace

bool counts_from_zero(Cells cells) {
  cells = cells.subspan(cells.front().empty() ? 1 : 0);
  for (std::size_t place = 0; place < cells.size(); ++place) {
    if (cells[place] != std::to_string(place)) {
      return false;
    }
  }
  return cells.size() > 2;
}

RowLayout find_row_layout(DelimitedReader& reader, const RowFormat& format) {
  RowLayout layout{reader.delimiter()};
  layout.places.resize(format.columns.size());
  if (!reader.next()) {
    layout.preamble = reader.through_row();
    return layout;
  }
  const std::vector<Source> sources = sources_of(format);
  for (const Source& source : sources) {
    require(source.spec->type != ColumnSpec::Type::id_list || !source.spec->separator.empty(),
            "{}: a list in text needs {}, which stands between its entries", reader.name(),
            source.spec->job_key("separator"));
  }
  const auto named = std::ranges::find_if(sources, &Source::has_name);
  bool has_header = true;
  if (named == sources.end()) {
    const std::string first_line = reader.where();
    require(move_past_titles(reader, sources, format.header != false),
            "{}: no row has more than one cell, split at {}; set {}.delimiter", first_line,
            excerpt(reader.delimiter()), format.table);
    has_header = is_at_header(reader, format, sources, layout.warning);
  } else {
    require(format.header != false,
            "{}: with {}.header = false the columns have no names; set {} to a number "
            "from 1",
            reader.where(), format.table, named->spec->job_key("from"));
    move_to_named_header(reader, format, sources);
  }
  if (has_header) {
    const Cells names = reader.cells().first(filled_width(reader.cells()));
    layout.header.assign(names.begin(), names.end());
  }
  layout.preamble = has_header ? reader.through_row() : reader.before_row();
  layout.padded_width = reader.cells().size();
  layout.width = has_header ? layout.header.size() : layout.padded_width;
  for (const Source& source : sources) {
    if (const std::optional<std::size_t> place = place_of(source, reader, format, layout.width)) {
      layout.places[source.spec - format.columns.data()].push_back(*place);
    }
  }
  const auto first_cells = [&](std::size_t place) {
    constexpr std::size_t kEnough = 100;
    std::vector<std::string> cells;
    for (bool has_row = !has_header || reader.next(); has_row && cells.size() < kEnough;
         has_row = reader.next()) {
      cells.emplace_back(place < reader.cells().size() ? reader.cells()[place] : "");
    }
    return cells;
  };
  if (std::string warning = format.spare.check(reader.name(), layout.width, first_cells); !warning.empty()) {
    layout.warning = std::move(warning);
  }
  return layout;
}

}  // namespace shoal
