#include "shoal/io/column_options.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "shoal/framework/error.h"
#include "shoal/framework/graph_loader.h"
#include "shoal/io/events/event_values.h"
#include "shoal/io/header_names.h"
#include "shoal/io/side/side_options.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

constexpr Bounds<double> kFloats{std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()};
constexpr std::size_t kMostCrossed = 8;
// As in ColumnSpec::Type.
constexpr std::array kTypeNames{"label", "weight", "number", "bucket", "id", "id_list", "cross", "time"};

// One end of a range: "C07" is "C", 7 and two digits.
struct NumberedName {
  std::string_view stem;
  Index number = -1;
  std::size_t digits = 0;

  explicit NumberedName(std::string_view name)
      : stem(name.substr(0, name.find_last_not_of("0123456789") + 1)),
        number(short_number(name.substr(stem.size()))),
        digits(name.size() - stem.size()) {}
};

// Text that is not a range is a name, even with two dots in it.
void append_sources(std::string_view text, const std::string& where, std::vector<std::string>& sources) {
  require(!text.empty(), "{}: expected a column's name or number", where);
  const std::size_t dots = text.find("..");
  const NumberedName first(text.substr(0, dots));
  const NumberedName last(dots == std::string_view::npos ? "" : text.substr(dots + 2));
  if (first.number < 0 || last.number < 0 || (first.stem != last.stem && !last.stem.empty())) {
    sources.emplace_back(text);
    return;
  }
  require(first.number <= last.number, "{}: the range {} must rise", where, excerpt(text));
  require(last.number - first.number < kMostSources - count_of(sources),
          "{}: more than the limit of {} columns", where, kMostSources);
  for (Index number = first.number; number <= last.number; ++number) {
    sources.push_back(fmt::format("{}{:0{}}", first.stem, number, first.digits));
  }
}

std::vector<std::string> read_sources(const std::string& name, Options& options) {
  if (!options.has("from")) {
    return {options.text("from", name)};
  }
  const std::string where = options.where("from");
  std::vector<std::string> sources;
  for (const std::string& text : options.texts("from")) {
    append_sources(text, where, sources);
  }
  require(!sources.empty(), "{}: expected a column's name or number", where);
  std::set<std::string_view> seen;
  for (const std::string& source : sources) {
    require(seen.insert(source).second, "{}: {} is named twice", where, excerpt(source));
  }
  return sources;
}

void read_list_keys(Options& options, ColumnSpec& column) {
  column.weight_separator = options.text("weight_separator", "");
  // A Parquet list needs no separator.
  if (!options.has("separator") && column.weight_separator.empty()) {
    column.weights_from = options.has("weights_from") ? options.text("weights_from") : "";
    require(column.weights_from.empty() || column.from.size() == 1,
            "{}: this needs a single column in `from`", options.where("weights_from"));
    return;
  }
  require(!options.has("weights_from"), "{}: this is for a Parquet list, which takes no separator",
          options.where("weights_from"));
  column.separator = options.text("separator");
  require(!column.separator.empty(), "{}: must not be empty", options.where("separator"));
  require(column.weight_separator.find(column.separator) == std::string::npos,
          "{}: must not hold the separator", options.where("weight_separator"));
}

std::vector<float> read_boundaries(Options& options) {
  std::vector<float> boundaries;
  for (const double boundary : options.numbers("boundaries", {}, kFloats)) {
    boundaries.push_back(static_cast<float>(boundary));
  }
  const bool rises = std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end();
  require(!boundaries.empty() && rises, "{}: expected one or more numbers, each above the one before in fp32",
          options.where("boundaries"));
  return boundaries;
}

ColumnSpec read_column(const std::string& name, Options options) {
  require_plain_name(name, options.where());
  const std::vector<std::string> types(kTypeNames.begin(), kTypeNames.end());
  options.choice("type", types);  // It has no default.
  ColumnSpec column{name, options.choice_of("type", types, Type::id)};
  if (column.type == Type::cross) {
    return column;
  }
  column.from = read_sources(name, options);
  if (column.type == Type::label || column.type == Type::weight || column.type == Type::time) {
    require(column.from.size() == 1, "{}: a {} comes from one column", options.where("from"),
            options.text("type"));
  } else {
    column.missing = options.has("missing") ? options.texts("missing") : std::vector<std::string>();
    column.side = options.has("side") ? options.text("side") : "";
  }
  if (column.type == Type::label && options.has("positive_from")) {
    column.positive_from = static_cast<float>(options.number("positive_from", {}, kFloats));
  } else if (column.type == Type::number) {
    column.default_value = static_cast<float>(options.number("default", 0.0, kFloats));
    column.log1p = options.flag("log1p", false);
    column.standardize = options.flag("standardize", false);
  } else if (column.type == Type::bucket) {
    column.boundaries = read_boundaries(options);
  } else if (column.type == Type::id_list) {
    read_list_keys(options, column);
  }
  return column;
}

void append_specs(ColumnSpec column, std::vector<ColumnSpec>& specs) {
  if (column.type == Type::number || column.from.size() <= 1) {
    specs.push_back(std::move(column));
    return;
  }
  const std::vector<std::string> sources = std::move(column.from);
  column.group = column.name;
  for (const std::string& source : sources) {
    column.name = fmt::format("{}.{}", column.group, column.place + 1);
    column.from = {source};
    specs.push_back(column);
    ++column.place;
  }
}

std::size_t find_crossed(const std::string& name, const std::vector<ColumnSpec>& specs,
                         const std::string& where) {
  const auto found = std::ranges::find(specs, name, &ColumnSpec::name);
  if (found == specs.end()) {
    std::vector<std::string> names;
    for (const ColumnSpec& spec : specs) {
      require(name.empty() || spec.group != name, "{}: '{}' is a group; name a member, such as '{}'", where,
              name, spec.name);
      names.push_back(spec.name);
    }
    refuse("{}: there is no column '{}'{}", where, printable(name), suggest(name, names));
  }
  require(found->type == Type::id || found->type == Type::id_list || found->type == Type::bucket,
          "{}: '{}' must be an id, an id_list or a bucket", where, name);
  return static_cast<std::size_t>(found - specs.begin());
}

std::vector<std::size_t> read_crossed(Options options, const std::vector<ColumnSpec>& specs) {
  const std::vector<std::string> names = options.texts("of");
  require(names.size() >= 2 && names.size() <= kMostCrossed, "{}: expected 2 to {} columns",
          options.where("of"), kMostCrossed);
  std::vector<std::size_t> crossed;
  crossed.reserve(names.size());
  for (const std::string& name : names) {
    crossed.push_back(find_crossed(name, specs, options.where("of")));
  }
  return crossed;
}

std::vector<ColumnSpec> read_columns(Options columns) {
  std::vector<ColumnSpec> specs;
  Index sources = 0;
  for (const std::string& name : columns.keys()) {
    ColumnSpec column = read_column(name, columns.table(name));
    sources += count_of(column.from);
    require(sources <= kMostSources, "{}: more than the limit of {} columns", columns.where(name),
            kMostSources);
    append_specs(std::move(column), specs);
  }
  for (ColumnSpec& spec : specs) {
    if (spec.type == Type::cross) {
      spec.of = read_crossed(columns.table(spec.name), specs);
    }
  }
  return specs;
}

RowFormat::DecimalMark read_decimal_mark(Options& data) {
  return data.choice_of("decimal_mark", {"auto", ".", ","}, RowFormat::DecimalMark::automatic);
}

void read_log_column_keys(Options options, const BatchSchema& events, ColumnSpec& column) {
  require(column.type != Type::id_list && column.type != Type::time,
          R"({}: this needs data.kind = "rows"; an event has one time, and takes lists only from a `side`)",
          options.where());
  require(!column.standardize, R"({}: this needs a `side`, or data.kind = "rows"; use log1p, or a bucket)",
          options.where("standardize"));
  if (column.type == Type::label) {
    column.positive = options.has("positive") ? options.texts("positive") : std::vector<std::string>();
    require(!options.has("positive") || !column.positive.empty(), "{}: name one action or more",
            options.where("positive"));
    column.positive_bits = options.has("positive_bits") ? options.integer("positive_bits", {}, {1}) : 0;
    const std::array ways{column.positive_from.has_value(), !column.positive.empty(),
                          column.positive_bits != 0};
    require(std::ranges::count(ways, true) <= 1,
            "{}: set only one of positive_from, positive and positive_bits", options.where());
  }
  column.is_outcome =
      events.has_candidates() && (column.type == Type::label || !options.flag("known_ahead", false));
}

void refuse_labels_known_ahead(const Options& options, const RowFormat& format) {
  const EventValues values(format);
  for (const EventValues::Source& shown : values.sources()) {
    for (const EventValues::Source& label : values.sources()) {
      const bool is_answer = label.spec->is_outcome && label.spec->type == Type::label;
      require(!is_answer || shown.spec->is_outcome || shown.from != label.from,
              "{}: it is known_ahead, so layers would see the answer to the label '{}', which has the same "
              "column",
              options.where(shown.spec->key()), label.spec->key());
    }
  }
}

}  // namespace

RowFormat read_row_format(Options& data) {
  RowFormat format{read_columns(data.table("columns")), data.text("delimiter", "")};
  require(!format.columns.empty(), R"({}: name each column that is used, as in label = {{ type = "label" }})",
          data.where("columns"));
  require(std::ranges::count(format.columns, Type::time, &ColumnSpec::type) <= 1,
          "{}: at most one column may be a time", data.where("columns"));
  const bool has_names = std::ranges::any_of(format.columns, [](const ColumnSpec& column) {
    return column.is_decoded() && !std::ranges::all_of(column.from, is_column_number);
  });
  format.header = data.has("header") || has_names ? std::optional(data.flag("header", true)) : std::nullopt;
  format.multiline = data.flag_if_set("multiline");
  format.skips_bad_rows = data.choice("bad_rows", {"error", "skip"}, "error") == "skip";
  format.decimal_mark = read_decimal_mark(data);
  std::vector<std::string> joinable;
  for (const ColumnSpec& column : format.columns) {
    if (column.type == Type::id && column.is_decoded()) {
      joinable.push_back(column.name);
    }
  }
  format.sides = read_sides(data, format.columns, joinable);
  return format;
}

RowFormat read_event_features(Options& data, const BatchSchema& events) {
  if (!data.has("columns") && !data.has("side")) {
    return {};
  }
  Options columns = data.table("columns");
  RowFormat format{read_columns(columns)};
  for (ColumnSpec& column : format.columns) {
    require(std::ranges::count(events.fields, column.key(), &Field::name) == 0,
            "{}: events have a field of this name; choose another, and set `from`",
            columns.where(column.key()));
    if (column.is_decoded()) {
      read_log_column_keys(columns.table(column.key()), events, column);
    }
  }
  require(count_of(EventValues(format).sources()) <= EventValues::kMostSources,
          "{}: more than the limit of {} columns come from the log itself", data.where("columns"),
          EventValues::kMostSources);
  refuse_labels_known_ahead(columns, format);
  format.decimal_mark = read_decimal_mark(data);
  std::vector<std::string> joinable{"user", "item"};
  if (!events.has_candidates()) {
    joinable.emplace_back("next_item");
  }
  format.sides = read_sides(data, format.columns, joinable);
  return format;
}

std::string_view name_of(Type type) {
  return kTypeNames[static_cast<std::size_t>(type)];
}

bool decides_column_meaning(std::string_view key) {
  constexpr std::array<std::string_view, 12> kKeys{
      "type",  "positive",    "positive_bits", "known_ahead", "positive_from", "default",
      "log1p", "standardize", "boundaries",    "of",          "missing",       "side"};
  if (key.starts_with("data.side.")) {
    return key.ends_with(".on");
  }
  return key.starts_with("data.columns.") &&
         std::ranges::find(kKeys, key.substr(key.rfind('.') + 1)) != kKeys.end();
}

}  // namespace shoal
