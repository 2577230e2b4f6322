#include "shoal/io/events/event_columns.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/io/events/event_values.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

struct Role {
  std::string_view noun;
  std::string EventLogFormat::* choice;
  // In falling order of preference. Each holds names as simplified_name() leaves them, between spaces.
  std::array<std::string_view, 3> usual_names;
  std::string_view names_of_lists;
};

constexpr Role kUser{
    "user",
    &EventLogFormat::user_column,
    {" userid user uid ", " customerid customer visitorid reviewerid memberid accountid clientid username ",
     " sessionid session "}};
constexpr Role kItem{
    "item",
    &EventLogFormat::item_column,
    {" itemid item iid ", " movieid productid articleid trackid songid videoid bookid businessid asin sku ",
     " movie product article track song video book parentasin isbn "},
    " items itemids itemlist itemidlist movieids productids history sequence "};
constexpr Role kTime{"time",
                     &EventLogFormat::time_column,
                     {" timestamp ts unixtime unixtimestamp unixreviewtime timestampms timems ",
                      " datetime eventtime eventtimestamp createdat ", " time date eventdate "},
                     " timestamps times timelist timestamplist dates "};
constexpr std::array kRoles{kUser, kItem, kTime};

bool has_digit(std::string_view text) {
  return std::ranges::any_of(text, is_digit);
}

std::vector<std::size_t> columns_among(Cells names, std::string_view usual) {
  return columns_where(names, [&](auto name) {
    return usual.find(fmt::format(" {} ", simplified_name(name))) != std::string_view::npos;
  });
}

// The columns that fit a role best: by the name that the job gives, else by the usual names.
std::vector<std::size_t> candidates(Cells names, const Role& role, const EventLogFormat& format) {
  const std::string& choice = format.*role.choice;
  if (!choice.empty() && !is_column_number(choice)) {
    return columns_named(names, choice);
  }
  for (const std::string_view usual : role.usual_names) {
    std::vector<std::size_t> columns = columns_among(names, usual);
    if (!columns.empty()) {
      return columns;
    }
  }
  return {};
}

bool names_the_columns(Cells cells, const EventLogFormat& format) {
  const auto is_named = [&](const Role& role) {
    return !candidates(cells, role, format).empty();
  };
  return std::ranges::count_if(kRoles, is_named) >= 2;
}

// What a data frame without names saves as its header.
bool counts_from_zero(Cells cells) {
  for (std::size_t column = 0; column < cells.size(); ++column) {
    if (cells[column] != std::to_string(column)) {
      return false;
    }
  }
  return true;
}

bool is_header(Cells cells, const EventLogFormat& format, const std::string& where) {
  if (format.header) {
    return *format.header;
  }
  require(!counts_from_zero(cells), "{}: {} may be a header or an event; set data.header to true or false",
          where, listed(cells));
  const auto is_chosen_by_name = [&](const Role& role) {
    return !std::ranges::all_of(format.*role.choice, is_digit);
  };
  const EventValues values(format.features);
  const bool names_a_value = std::ranges::any_of(
      values.sources(), [](const EventValues::Source& source) { return !is_column_number(source.from); });
  // An event has a time, and so a digit.
  return std::ranges::any_of(kRoles, is_chosen_by_name) || names_a_value ||
         names_the_columns(cells, format) || std::ranges::none_of(cells, has_digit);
}

bool is_comment(Cells cells) {
  const bool could_be_event =
      cells.size() >= kRoles.size() && std::ranges::any_of(cells.subspan(1), has_digit);
  return cells.front().starts_with('#') && !could_be_event;
}

// Moves past titles and comments. A title has too few cells for an event, but may still be a damaged one: so
// it is passed over only if a header follows.
bool find_first_row(DelimitedReader& reader, const EventLogFormat& format) {
  std::string refusal;
  for (int skipped = 0; skipped <= kMostTitleRows && reader.next(); ++skipped) {
    const Cells cells = reader.cells();
    const bool is_wide_enough = filled_width(cells) >= kRoles.size();
    if (is_wide_enough && names_the_columns(cells, format)) {
      return true;
    }
    if (is_comment(cells)) {
      continue;
    }
    if (is_wide_enough) {
      require(refusal.empty(), "{}", refusal);
      return true;
    }
    if (refusal.empty()) {
      refusal = fmt::format(
          "{}: an event needs a user, an item and a time, but split at {} the row has only {}; if that is "
          "the "
          "wrong delimiter, set data.delimiter",
          reader.where(), excerpt(reader.delimiter()), listed(cells));
    }
  }
  require(refusal.empty(), "{}", refusal);
  if (reader.next()) {
    refuse("{}: more than the limit of {} comment lines come before the data", reader.where(),
           kMostTitleRows);
  }
  return false;
}

class ColumnFinder {
 public:
  ColumnFinder(const DelimitedReader& reader, const EventLogFormat& format)
      : format_(format),
        where_(reader.where()),
        cells_(reader.cells().first(filled_width(reader.cells()))),
        padded_width_(reader.cells().size()),
        has_header_(is_header(cells_, format, where_)) {}

  // `lists` has the names of the columns that are lists, and empty ones for the others.
  ColumnFinder(Cells names, const std::string& where, const EventLogFormat& format, Cells lists = {})
      : format_(format),
        where_(where),
        cells_(names),
        lists_(lists),
        padded_width_(names.size()),
        has_header_(true) {}

  EventColumns find() const {
    EventColumns columns{.user = find(kUser, 0),
                         .item = find(kItem, 1),
                         .width = cells_.size(),
                         .padded_width = padded_width_};
    const bool has_lists = !lists_.empty() && !lists_[columns.item].empty();
    columns.has_time = !has_lists || !format_.time_column.empty() || !fitting(kTime).empty();
    columns.time = columns.has_time ? find(kTime, cells_.size() - 1) : cells_.size();
    require(columns.user != columns.item && columns.user != columns.time && columns.item != columns.time,
            "{}: the user, item and time would come from columns {}, {} and {}; set data.user_column, "
            "data.item_column and data.time_column to three different ones",
            where_, columns.user + 1, columns.item + 1, columns.time + 1);
    if (has_header_) {
      columns.header.assign(cells_.begin(), cells_.end());
    }
    const EventValues values(format_.features);
    for (const EventValues::Source& source : values.sources()) {
      columns.values.push_back(find(source));
    }
    return columns;
  }

 private:
  std::vector<std::size_t> fitting(const Role& role) const {
    const std::vector<std::size_t> columns = candidates(cells_, role, format_);
    const bool may_be_list = columns.empty() && (format_.*role.choice).empty();
    return may_be_list ? columns_among(lists_, role.names_of_lists) : columns;
  }

  std::size_t find(const EventValues::Source& source) const {
    const std::string key = source.spec->job_key("from");
    const bool is_absent = is_column_number(source.from)
                               ? std::cmp_greater(short_number(source.from), padded_width_)
                               : columns_named(cells_, source.from).empty();
    if (source.spec->constant && is_absent) {
      return EventColumns::kAbsent;
    }
    if (is_column_number(source.from)) {
      // A value may be missing in the first row.
      return by_number(key, source.from, padded_width_);
    }
    require(has_header_, "{}: {} is {}, but the columns have no names; give a number from 1", where_, key,
            excerpt(source.from));
    const std::vector<std::size_t> columns = columns_named(cells_, source.from);
    require(!columns.empty(), "{}: {} is {}, but the header has only {}", where_, key, excerpt(source.from),
            listed(cells_));
    require(columns.size() == 1, "{}: {} is {}, and several columns have that name; give a number from 1",
            where_, key, excerpt(source.from));
    return columns.front();
  }

  std::size_t find(const Role& role, std::size_t usual_place) const {
    const std::string& choice = format_.*role.choice;
    if (is_column_number(choice)) {
      return by_number(fmt::format("data.{}_column", role.noun), choice, cells_.size());
    }
    if (has_header_ && !counts_from_zero(cells_)) {
      return by_name(role, choice);
    }
    require(choice.empty(), "{}: data.{}_column is {}, but the columns have no names; give a number from 1",
            where_, role.noun, excerpt(choice));
    require(
        cells_.size() <= 4,
        "{}: with no header, a row must be user, item, time or user, item, rating, time, but this one has {} "
        "cells: {}; set data.user_column, data.item_column and data.time_column to numbers from 1, or to "
        "names if this row is a header",
        where_, cells_.size(), listed(cells_));
    // Else the rating would pass for the time of a row that ends with a delimiter.
    constexpr std::size_t kLongestRating = 3;
    const bool lacks_time = cells_.size() == 3 && padded_width_ == 4 && cells_[2].size() <= kLongestRating;
    require(
        !lacks_time || !format_.time_column.empty(),
        "{}, column 4 (the time): the cell is empty. If the time is in another column, set data.time_column",
        where_);
    return usual_place;
  }

  std::size_t by_number(std::string_view key, std::string_view choice, std::size_t width) const {
    std::size_t number = 0;
    std::from_chars(choice.data(), choice.data() + choice.size(), number);
    require(number >= 1 && number <= width, "{}: {} is {}, but the columns are numbered 1 to {}", where_, key,
            choice, width);
    return number - 1;
  }

  std::size_t by_name(const Role& role, const std::string& choice) const {
    const std::vector<std::size_t> columns = fitting(role);
    if (columns.size() > 1) {
      refuse("{}: the {} may be in column {} ({}) or {} ({}); set data.{}_column to its number", where_,
             role.noun, columns[0] + 1, excerpt(cells_[columns[0]]), columns[1] + 1,
             excerpt(cells_[columns[1]]), role.noun);
    }
    require(!columns.empty() || choice.empty(), "{}: data.{}_column is {}, but the header has only {}",
            where_, role.noun, excerpt(choice), listed(cells_));
    require(!columns.empty(), "{}: found no {} column among {}; set data.{}_column to its name or number",
            where_, role.noun, listed(cells_), role.noun);
    return columns.front();
  }

  const EventLogFormat& format_;
  std::string where_;
  Cells cells_;
  Cells lists_;
  std::size_t padded_width_;
  bool has_header_;
};

}  // namespace

std::vector<std::size_t> EventColumns::in_role_order() const {
  std::vector<std::size_t> places{user, item, time};
  places.insert(places.end(), values.begin(), values.end());
  return places;
}

std::optional<EventColumns> find_event_columns(DelimitedReader& reader, const EventLogFormat& format) {
  if (!find_first_row(reader, format)) {
    return std::nullopt;
  }
  return ColumnFinder(reader, format).find();
}

EventColumns find_event_columns(Cells names, const std::string& where, const EventLogFormat& format) {
  require(names.size() >= kRoles.size(),
          "{}: an event needs a user, an item and a time, but the file has only {}", where, listed(names));
  return ColumnFinder(names, where, format).find();
}

EventColumns find_event_columns(const std::vector<ParquetColumn>& columns, const std::string& where,
                                const EventLogFormat& format) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> lists;
  for (const ParquetColumn& column : columns) {
    names.emplace_back(column.name);
    lists.push_back(column.list_depth > 0 ? names.back() : "");
  }
  const bool has_lists = std::ranges::any_of(columns, &ParquetColumn::list_depth);
  return has_lists ? ColumnFinder(names, where, format, lists).find()
                   : find_event_columns(names, where, format);
}

}  // namespace shoal
