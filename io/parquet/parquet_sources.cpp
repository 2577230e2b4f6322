#include "shoal/io/parquet/parquet_sources.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/header_names.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Stored = ParquetColumn::Type;

std::vector<std::string> first_cells(const ColumnarData& file, std::size_t place) {
  constexpr Index kEnough = 100;
  std::vector<std::string> cells;
  for (Index group = 0; group < file.groups() && cells.empty(); ++group) {
    if (const Index rows = std::min(file.rows(group), kEnough); rows > 0) {
      file.require_readable(place);
      const std::unique_ptr<ParquetCursor> cursor = file.open(group, place);
      const ParquetValues& values = cursor->read(rows);
      for (Index row = 0; row < rows; ++row) {
        cells.push_back(values.joined_text(row, {0, values.length(row)}));
      }
    }
  }
  return cells;
}

class SourceFinder {
 public:
  SourceFinder(const ColumnarData& file, const RowFormat& format)
      : file_(file), format_(format), names_(file.column_names()) {}

  std::vector<ParquetSource> sources_of(const ColumnSpec& spec) const {
    std::vector<ParquetSource> sources;
    if (spec.constant &&
        !std::ranges::all_of(spec.from, [this](const std::string& from) { return has(from); })) {
      return sources;
    }
    for (const std::string& from : spec.from) {
      sources.push_back(find(from, spec, "from"));
      check_type(spec, sources.back());
    }
    if (!spec.weights_from.empty()) {
      sources.push_back(find(spec.weights_from, spec, "weights_from"));
      const ParquetColumn& weights = file_.columns()[sources.back().column];
      const bool has_numbers = weights.type <= Stored::decimal && !sources.back().entry;
      require(has_numbers, "{}: {} must hold numbers, but {} is a {}", file_.name(),
              spec.job_key("weights_from"), excerpt(weights.name), weights.stored_as);
    }
    return sources;
  }

 private:
  std::optional<std::size_t> named(std::string_view name, const std::string& key) const {
    const std::vector<std::size_t> places = columns_named(names_, name);
    if (places.size() > 1) {
      refuse("{}: {} may be column {} or {}; set {} to its number", file_.name(), excerpt(name),
             places[0] + 1, places[1] + 1, key);
    }
    return places.empty() ? std::nullopt : std::optional(places.front());
  }

  bool has(std::string_view from) const {
    return is_column_number(from) ? format_.spare.place_of(short_number(from), names_.size()) < names_.size()
                                  : !columns_named(names_, from).empty();
  }

  ParquetSource find(std::string_view from, const ColumnSpec& spec, std::string_view word) const {
    const std::string key = spec.job_key(word);
    if (is_column_number(from)) {
      const std::size_t place = spec.type == ColumnSpec::Type::text
                                    ? short_number(from) - 1
                                    : format_.spare.place_of(short_number(from), names_.size());
      require(place < names_.size(), "{}: {} is {}, but the columns are numbered 1 to {}", file_.name(), key,
              from, names_.size());
      return {place};
    }
    if (const std::optional<std::size_t> column = named(from, key)) {
      return {*column};
    }
    if (const std::size_t dot = from.rfind('.'); dot != std::string_view::npos) {
      const Index entry = short_number(from.substr(dot + 1));
      const std::optional<std::size_t> list = entry >= 1 ? named(from.substr(0, dot), key) : std::nullopt;
      if (list && file_.columns()[*list].list_depth > 0) {
        return {*list, entry - 1};
      }
    }
    for (const std::string_view name : names_) {
      require(!name.starts_with(fmt::format("{}.", from)),
              "{}: {} is a struct or a map; set {} to one of its parts, such as {}", file_.name(),
              excerpt(from), key, excerpt(name));
    }
    refuse("{}: found no column {} among {}; set {} to its name or number", file_.name(), excerpt(from),
           listed(names_), key);
  }

  void check_type(const ColumnSpec& spec, const ParquetSource& source) const {
    file_.require_readable(source.column);
    const ParquetColumn& column = file_.columns()[source.column];
    const std::string fact =
        fmt::format("{}, column {}: its type is {}", file_.name(), excerpt(column.name), column.stored_as);
    const bool is_time = column.type == Stored::date || column.type == Stored::timestamp;
    require(!is_time || !spec.is_numeric(), R"({}, not a number; set {} to "time")", fact,
            spec.job_key("type"));
    if (spec.type != ColumnSpec::Type::id_list) {
      return;
    }
    require(!source.entry, "{}, and an id_list takes the whole list; set {} to its name", fact,
            spec.job_key("from"));
    const bool is_text = column.type == Stored::text;
    require(!is_text || column.list_depth > 0 || !spec.separator.empty(),
            "{}, not a list; set {} to what stands between its entries", fact, spec.job_key("separator"));
    require(is_text || spec.weight_separator.empty(),
            "{}, which has no room for weights; name their column in {}, in place of weight_separator", fact,
            spec.job_key("weights_from"));
  }

  const ColumnarData& file_;
  const RowFormat& format_;
  std::vector<std::string_view> names_;
};

}  // namespace

std::vector<std::vector<ParquetSource>> find_parquet_sources(const ColumnarData& file,
                                                             const RowFormat& format) {
  const SourceFinder finder(file, format);
  std::vector<std::vector<ParquetSource>> sources;
  for (const ColumnSpec& spec : format.columns) {
    sources.push_back(spec.is_decoded() ? finder.sources_of(spec) : std::vector<ParquetSource>());
  }
  format.spare.check(file.name(), file.columns().size(),
                     [&](std::size_t place) { return first_cells(file, place); });
  return sources;
}

}  // namespace shoal
