#include "shoal/io/parquet/parquet_events.h"

#include <algorithm>
#include <array>

#include "shoal/framework/error.h"
#include "shoal/io/event_columns.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr Index kRunRows = 4096;
constexpr std::array<std::string_view, 3> kRoles{"user", "item", "time"};

class EventReader {
 public:
  EventReader(const ParquetFile& file, const EventColumns& columns, EventRows& rows, TimeColumn& times)
      : file_(file), places_{columns.user, columns.item, columns.time}, rows_(rows), times_(times) {}

  void read_group(Index group) {
    const std::array cursors{file_.open(group, places_[0]), file_.open(group, places_[1]),
                             file_.open(group, places_[2])};
    for (Index left = file_.rows(group); left > 0; left -= kRunRows) {
      const Index count = std::min(left, kRunRows);
      for (std::size_t role = 0; role < kRoles.size(); ++role) {
        values_[role] = &cursors[role]->read(count);
      }
      for (Index row = 0; row < count; ++row, ++row_in_file_) {
        add_event(row);
      }
    }
  }

 private:
  std::string_view cell(std::size_t role, Index row) {
    const std::optional<Index> value = values_[role]->only_value(row);
    require(value.has_value(), "the cell is null");
    if (kRoles[role] != "time") {
      values_[role]->require_exact_id(*value);
    }
    return values_[role]->text(*value, buffer_);
  }

  void add_event(Index row) {
    std::size_t role = 0;
    try {
      const std::uint32_t user = rows_.users.add(cell(role, row));
      const std::uint32_t item = rows_.items.add(cell(++role, row));
      times_.add(cell(++role, row), where_);
      rows_.pairs.push_back({user, item});
    } catch (const InputError& error) {
      refuse("{}, column {} (the {}): {}", where_(), excerpt(file_.columns()[places_[role]].name),
             kRoles[role], error.what());
    }
  }

  const ParquetFile& file_;
  std::array<std::size_t, kRoles.size()> places_;
  EventRows& rows_;
  TimeColumn& times_;
  std::array<const ParquetValues*, kRoles.size()> values_{};
  Index row_in_file_ = 0;
  std::string buffer_;
  TimeColumn::Locator where_ = [this] {
    return file_.where(row_in_file_);
  };
};

}  // namespace

void read_parquet_events(const ParquetFile& file, const EventLogFormat& format, EventRows& rows,
                         TimeColumn& times) {
  EventReader reader(file, find_event_columns(file.column_names(), file.name(), format), rows, times);
  for (Index group = 0; group < file.groups(); ++group) {
    if (file.rows(group) > 0) {
      reader.read_group(group);
    }
  }
}

}  // namespace shoal
