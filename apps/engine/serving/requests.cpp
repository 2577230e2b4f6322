#include "shoal/engine/serving/requests.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/events/event_values.h"
#include "shoal/io/ids.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// Some columns of a request, of one length.
class Cells {
 public:
  Cells(const Predictor::Columns& columns, std::string_view noun) : columns_(columns), noun_(noun) {}

  // Returns its number. One that is absent has empty cells.
  std::size_t use(const std::string& name, bool is_needed = true) {
    static const std::vector<std::string> blank(1);
    const auto found = columns_.find(name);
    require(found != columns_.end() || !is_needed, "the {}s lack the column {}", noun_, excerpt(name));
    const std::vector<std::string>& cells = found != columns_.end() ? found->second : blank;
    if (cells.size() != 1) {
      require(rows_ == 1 || rows_ == count_of(cells), "the {}s' column {} has {} cells, but another has {}",
              noun_, excerpt(name), cells.size(), rows_);
      rows_ = count_of(cells);
    }
    used_.emplace_back(name, &cells);
    return used_.size() - 1;
  }

  Index rows() const { return rows_; }

  template <class Read>
  void read(std::size_t column, Index row, const Read& read_cell) const {
    const auto& [name, cells] = used_[column];
    try {
      read_cell(std::string_view((*cells)[cells->size() == 1 ? 0 : row]));
    } catch (const InputError& error) {
      refuse("{} {}, column {}: {}", noun_, row + 1, excerpt(name), error.what());
    }
  }

 private:
  const Predictor::Columns& columns_;
  std::string_view noun_;
  std::vector<std::pair<std::string, const std::vector<std::string>*>> used_;
  Index rows_ = 1;
};

Id id_of(std::string_view cell) {
  const std::optional<ParsedId> parsed = parse_id(cell);
  if (!parsed) {
    refuse("the cell is empty");
  }
  return parsed->id;
}

// Returns how many there are. Candidates bring no time and no outcome.
Index append_events(const Predictor::Columns& columns, bool are_candidates, const RowFormat& features,
                    std::vector<std::int64_t>& words) {
  if (columns.empty() && !are_candidates) {
    return 0;
  }
  RowNotes notes;
  ValueReader reader(features, notes, [] { return std::string("the request"); });
  const std::vector<EventValues::Source>& sources = reader.values().sources();
  const auto is_read = [&](const EventValues::Source& source) {
    return !are_candidates || !source.spec->is_outcome;
  };
  Cells cells(columns, are_candidates ? "candidate" : "event");
  const std::size_t item = cells.use("item");
  const std::size_t time = are_candidates ? item : cells.use("time");
  std::vector<std::size_t> places;
  places.reserve(sources.size());
  for (const EventValues::Source& source : sources) {
    places.push_back(is_read(source) ? cells.use(std::string(source.from), !source.spec->constant) : item);
  }
  const Index width = Events::kLeastWidth + reader.values().words();
  for (Index row = 0; row < cells.rows(); ++row) {
    words.resize(words.size() + width);
    std::int64_t* event = &words[words.size() - width];
    cells.read(item, row, [&](std::string_view cell) { event[0] = id_of(cell); });
    if (!are_candidates) {
      cells.read(time, row, [&](std::string_view cell) {
        event[1] = parse_lone_time(cell).seconds;
        require(row == 0 || event[1] >= event[1 - width],
                "this is before the event above; list the oldest first");
      });
    }
    for (std::size_t source = 0; source < sources.size(); ++source) {
      if (is_read(sources[source])) {
        cells.read(places[source], row,
                   [&](std::string_view cell) { reader.read(source, cell, event + Events::kLeastWidth); });
      }
    }
    reader.values().settle({}, event + Events::kLeastWidth);
  }
  return cells.rows();
}

}  // namespace

RowBlock rows_of(const Predictor::Columns& columns, const RowFormat& format) {
  Cells cells(columns, "row");
  std::vector<Extent> places(format.columns.size());
  for (std::size_t c = 0; c < places.size(); ++c) {
    const ColumnSpec& spec = format.columns[c];
    const bool is_given =
        std::ranges::any_of(spec.from, [&](const std::string& from) { return columns.contains(from); });
    if (!spec.is_decoded() || (spec.constant && !is_given)) {
      continue;
    }
    for (const std::string& from : spec.from) {
      places[c].end = static_cast<Index>(cells.use(from, !spec.constant)) + 1;
    }
    places[c].begin = places[c].end - count_of(spec.from);
  }
  RowBlock raw = format.empty_block();
  raw.rows = cells.rows();
  for (std::size_t c = 0; c < places.size(); ++c) {
    CellReader reader(format, format.columns[c], {}, nullptr, {});
    for (Index row = 0; row < raw.rows; ++row) {
      for (Index place = places[c].begin; place < places[c].end; ++place) {
        cells.read(place, row, [&](std::string_view cell) {
          append_cell(format.columns[c], reader, cell, raw.columns[c]);
        });
      }
    }
  }
  apply_constants(format, raw, 0);
  return raw;
}

RequestEvents::RequestEvents(const Predictor::History& history, const Predictor::Columns* offered,
                             const RowFormat& features)
    : width(Events::kLeastWidth + EventValues(features).words()) {
  const bool reads_user = std::ranges::count(features.sides, "user", &SideSpec::on) > 0;
  require(!history.user.empty() || !reads_user,
          "the history names no user, whose side features the model reads");
  user = history.user.empty() ? 0 : id_of(history.user);
  const Index known = append_events(history.events, false, features, words);
  require(known > 0 || offered != nullptr, "the history has no event");
  require(known > 0 || history.time, "a history without events needs a time");
  const std::int64_t latest = known > 0 ? events().time(known - 1) : history.time.value_or(0);
  time = history.time.value_or(latest);
  require(time >= latest, "the request's time {} is before that of the latest event, {}", time, latest);
  candidates = offered != nullptr ? append_events(*offered, true, features, words) : 0;
}

}  // namespace shoal
