#pragma once

#include <map>
#include <set>

#include "shoal/engine/metrics.h"
#include "shoal/layers/embedding/embeddings.h"

namespace shoal {

// Each table's figures over all ranks, for the train lines of the metrics. docs/tables.md describes them.
class TableMetrics {
 public:
  explicit TableMetrics(Embeddings& embeddings);

  // Collective, and waits for the device. Takes in what the ranks have counted since the last call.
  void collect();
  // What `collect` has found. The events then start from zero.
  Metrics take();
  // About rows that crowd on few ranks, a sketch that is too full and a clock that stands. Each is given
  // once.
  std::vector<std::string> take_warnings();

  // The events that no line has shown yet, for a checkpoint.
  void save(std::map<std::string, std::int64_t>& counters) const;
  void restore(const std::map<std::string, std::int64_t>& counters);

 private:
  struct Figures {
    TableEvents events{};
    Index rows = 0;
    Index waiting = 0;
    Index most_rows_of_a_rank = 0;
    double sketch_load = 0;
  };

  double mean_rows_of_a_rank(std::size_t table) const;

  Embeddings& embeddings_;
  std::vector<Figures> tables_;
  std::set<std::pair<std::size_t, std::string_view>> warned_;  // By table and subject.
};

}  // namespace shoal
