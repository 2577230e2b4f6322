#include "shoal/io/side/side_options.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/graph_loader.h"
#include "shoal/io/header_names.h"

namespace shoal {
namespace {

SideSpec read_side(const std::string& name, Options options, const std::vector<ColumnSpec>& columns,
                   const std::vector<std::string>& joinable) {
  require_plain_name(name, options.where());
  require(!joinable.empty(), R"({}: it needs a column of type "id" to join)", options.where());
  SideSpec side{name, options.paths("file"), options.text("key"), options.choice("on", joinable),
                options.text("delimiter", "")};
  require(!side.files.empty(), "{}: name the file of this side table", options.where("file"));
  require(!side.key.empty(), "{}: expected a column's name or number", options.where("key"));
  require(std::ranges::count(columns, name, &ColumnSpec::side) > 0,
          R"({}: no column comes from it; add one with side = "{}" to [data.columns])", options.where(),
          name);
  const bool has_names =
      !is_column_number(side.key) || std::ranges::any_of(columns, [&](const ColumnSpec& column) {
        return column.side == name && !std::ranges::all_of(column.from, is_column_number);
      });
  if (options.has("header") || has_names) {
    side.header = options.flag("header", true);
  }
  side.multiline = options.flag_if_set("multiline");
  return side;
}

}  // namespace

std::vector<SideSpec> read_sides(Options& data, const std::vector<ColumnSpec>& columns,
                                 const std::vector<std::string>& joinable) {
  const std::vector<std::string> names =
      data.has("side") ? data.table("side").keys() : std::vector<std::string>();
  for (const ColumnSpec& column : columns) {
    if (!column.side.empty() && std::ranges::find(names, column.side) == names.end()) {
      refuse("{}: there is no table [data.side.{}]{}",
             data.table("columns").table(column.key()).where("side"), printable(column.side),
             suggest(column.side, names));
    }
  }
  std::vector<SideSpec> sides;
  sides.reserve(names.size());
  for (const std::string& name : names) {
    sides.push_back(read_side(name, data.table("side").table(name), columns, joinable));
  }
  return sides;
}

}  // namespace shoal
