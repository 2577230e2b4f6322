#include "shoal/io/parquet/parquet_events.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/interruption.h"
#include "shoal/io/events/event_columns.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// Rows of lists may be long.
constexpr Index kRunRows = 4096;
constexpr Index kRunListRows = 64;

class EventReader {
 public:
  EventReader(const ParquetFile& file, EventIntake& intake) : file_(file), intake_(intake) {
    const EventColumns columns = find_event_columns(file.columns(), file.name(), intake.format());
    intake.take_places({columns.user, columns.item, columns.time}, file.name());
    has_lists_ = file.columns()[columns.item].list_depth > 0;
    const std::vector<std::size_t> places = columns.in_role_order();
    for (std::size_t role = 0; role < places.size(); ++role) {
      if (role == EventIntake::kTime && !columns.has_time) {
        intake.set_no_time();
        intake.warn("no times",
                    fmt::format("{} has no time column, so lists count as oldest first and all times "
                                "are 0; if it has times, set data.time_column",
                                file.name()));
        continue;
      }
      if (places[role] == EventColumns::kAbsent) {
        intake.set(role, {});
        continue;
      }
      const bool is_list =
          has_lists_ && role != EventIntake::kUser && file.columns()[places[role]].list_depth > 0;
      // The history would show the candidates' own outcome.
      require(
          is_list || !has_lists_ || !intake.is_outcome(role),
          "{}, column {} ({}): one value for a whole list of events would give the answer away; make it a "
          "list or, if it is no outcome, set known_ahead = true",
          file.name(), excerpt(file.columns()[places[role]].name), intake.describe(role));
      columns_.push_back({role, places[role], is_list});
    }
    intake.locate_by([this] { return file_.where(row_in_file_); });
  }

  void read_group(Index group) {
    row_in_file_ = file_.first_row(group);
    std::vector<std::unique_ptr<ParquetCursor>> cursors;
    cursors.reserve(columns_.size());
    for (const Column& column : columns_) {
      cursors.push_back(file_.open(group, column.place));
    }
    const Index run = has_lists_ ? kRunListRows : kRunRows;
    for (Index left = file_.rows(group); left > 0; left -= run) {
      check_interruption();
      const Index count = std::min(left, run);
      for (std::size_t c = 0; c < columns_.size(); ++c) {
        columns_[c].values = &cursors[c]->read(count);
      }
      for (Index row = 0; row < count; ++row, ++row_in_file_) {
        add_row(row);
      }
    }
  }

 private:
  struct Column {
    std::size_t role;
    std::size_t place;
    bool is_list;  // Has an entry for each event of the row. Otherwise one value serves them all.
    const ParquetValues* values = nullptr;
  };

  void set(const Column& column, std::optional<Index> value) {
    const ParquetValues& values = *column.values;
    if (!value) {
      require(column.role >= EventIntake::kFirstValue, "the cell is null");
      intake_.set(column.role, {});
      return;
    }
    if (column.role < EventIntake::kTime && values.type == ParquetColumn::Type::integer) {
      intake_.set_id(column.role, values.integers[*value]);
      return;
    }
    if (intake_.is_id(column.role)) {
      values.require_exact_id(*value);
    }
    if (values.type == ParquetColumn::Type::real) {
      intake_.set_real(column.role, values.reals[*value], values.text(*value, buffer_));
    } else {
      intake_.set(column.role, values.text(*value, buffer_));
    }
  }

  // Names the place of what `read` refuses.
  template <class Read>
  void at(const Column& column, std::optional<Index> entry, const Read& read) const {
    try {
      read();
    } catch (const InputError& error) {
      refuse("{}, column {} ({}){}: {}", file_.where(row_in_file_),
             excerpt(file_.columns()[column.place].name), intake_.describe(column.role),
             entry ? fmt::format(", entry {}", *entry + 1) : "", error.what());
    }
  }

  void add_row(Index row) {
    const Index events = has_lists_ ? columns_[EventIntake::kItem].values->length(row) : 1;
    for (const Column& column : columns_) {
      at(column, {}, [&] {
        if (column.is_list) {
          require(column.values->length(row) == events,
                  "the list has {} entries, but that of the items has {}", column.values->length(row),
                  events);
        } else if (intake_.is_copied(column.role)) {
          intake_.set(column.role, column.values->joined_text(row, {0, column.values->length(row)}));
        } else if (events > 0) {
          set(column, column.values->only_value(row));
        }
      });
    }
    for (Index event = 0; event < events; ++event) {
      for (const Column& column : columns_) {
        if (column.is_list) {
          at(column, event, [&] { set(column, column.values->value_at(row, event)); });
        }
      }
      intake_.add_event(has_lists_);
    }
  }

  const ParquetFile& file_;
  EventIntake& intake_;
  bool has_lists_ = false;
  std::vector<Column> columns_;
  Index row_in_file_ = 0;
  std::string buffer_;
};

}  // namespace

void read_parquet_events(const ParquetFile& file, const std::function<bool()>& takes_next_group,
                         EventIntake& intake) {
  EventReader reader(file, intake);
  for (Index group = 0; group < file.groups(); ++group) {
    if (takes_next_group() && file.rows(group) > 0) {
      reader.read_group(group);
    }
  }
}

}  // namespace shoal
