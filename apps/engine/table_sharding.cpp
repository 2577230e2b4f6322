#include "shoal/engine/table_sharding.h"

#include <algorithm>

namespace shoal {
namespace {

// A copy on every rank never moves fewer bytes, as each rank sends its gradients to all. It saves the round
// in which rows come back, but only if no table needs that round. A step may ask for every row.
bool is_cheaper_to_replicate(const std::vector<TableSpec>& tables, int ranks, const Cluster& cluster) {
  double id_bytes = 0;
  double row_bytes = 0;
  for (const TableSpec& table : tables) {
    const std::optional<Index> rows = table.expected_rows ? table.expected_rows : table.max_rows;
    if (table.chooses_sharding ? !rows : table.sharding != Sharding::replicated) {
      return false;
    }
    const double asked = table.chooses_sharding ? static_cast<double>(rows.value_or(0)) : 0;
    id_bytes += asked * kIdBytes;
    row_bytes += asked * static_cast<double>(table.dim * size_of(table.wire));
  }
  const auto seconds = [&](double bytes, double receivers) {
    return cluster.all_to_all(bytes * receivers, ranks);
  };
  const double to_owners = (ranks - 1.0) / ranks;
  return seconds(id_bytes, ranks - 1) + seconds(row_bytes, ranks - 1) <
         seconds(id_bytes, to_owners) + 2 * seconds(row_bytes, to_owners);
}

}  // namespace

void choose_shardings(std::vector<TableSpec>& tables, int ranks, const Cluster& cluster) {
  const Sharding chosen =
      is_cheaper_to_replicate(tables, ranks, cluster) ? Sharding::replicated : Sharding::hashed;
  for (TableSpec& table : tables) {
    table.sharding = table.chooses_sharding ? chosen : table.sharding;
  }
}

}  // namespace shoal
