// What tables are meant to do, with no ranks, slots, hashing or caches.
#pragma once

#include "layers/table_steps.h"

namespace shoal::testing {

class PlainTables {
 public:
  struct Events {
    Index occurrences = 0, distinct = 0, admitted = 0, rejected = 0, evicted = 0;
  };

  explicit PlainTables(TableSetup setup);

  Answers take(const TableStep& step);
  // Gives a row to an id that has never occurred.
  void add(Index table, Id id);

  const TableImage& image(Index table) const { return tables_[table].image; }
  Events take_events(Index table);

 private:
  struct Demand {
    Index occurrences = 0;
    std::vector<double> gradient;
  };
  using Demands = std::map<Id, Demand>;

  struct Plain {
    void read_clock(const TableStep& step);
    void admit(const Demands& demands);
    void keep_limit(const Demands& demands);
    void sweep(Index step);
    PlainRow first_row(Id id) const;

    TableSpec spec;
    TableImage image;
    Events events;
    std::optional<std::int64_t> now;
  };

  Demands demands_of(Index table, const TableStep& step) const;
  Answer answer(const Reader& reader, const Ask& ask) const;
  void update(Index step, std::vector<Demands> demands);

  TableSetup setup_;
  std::vector<Plain> tables_;
};

}  // namespace shoal::testing
