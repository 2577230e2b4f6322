// Checkpoints as host data. The layout on disk is described in docs/checkpoints.md.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "shoal/comm/communicator.h"

namespace shoal {

// Where a run stands, apart from its weights.
struct RunState {
  Index step = 0;
  std::string job;  // TOML.
  std::map<std::string, std::int64_t> counters;
  std::map<std::string, double> sums;
};

// A dense parameter in its global shape, row-major, with optimizer state of the same shape by name.
struct DenseRecord {
  std::string name;
  std::vector<Index> shape;
  std::vector<float> values;
  std::map<std::string, std::vector<float>> state;
};

struct TableSchema {
  struct State {
    std::string name;
    Index width = 0;
    bool operator==(const State&) const = default;
  };
  std::string name;
  Index dim = 0;
  std::vector<State> state;  // The optimizer's, sorted by name.
  bool has_names = false;
  bool operator==(const TableSchema&) const = default;
};

// Some rows of a table, with one entry for each id in every member.
struct TableRows {
  std::vector<Id> ids;
  std::vector<float> weights;
  std::vector<std::vector<float>> state;  // In the schema's order.
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> last_seen;
  std::vector<std::string> names;  // Only if the schema has names.
};

// This rank's part of a table. `read` is asked for consecutive pieces of bounded size, and must not
// communicate.
struct TableShard {
  TableSchema schema;
  Index rows = 0;
  std::function<TableRows(Index first, Index count)> read;
};

// Collective. Writes `folder`/step-N and then points `folder`/latest at it; a failure or a kill at any
// moment leaves `latest` on a whole checkpoint. Values that are not finite are refused. `state` and `dense`
// are taken from rank 0. Returns the step's folder.
std::filesystem::path write_checkpoint(Communicator& group, const std::filesystem::path& folder,
                                       const RunState& state, const std::vector<DenseRecord>& dense,
                                       const std::vector<TableShard>& tables);

// The step folder that `path` means: it may be a run folder, its `checkpoints`, `latest`, a step folder or
// a `checkpoint.h5`. Links are resolved, so the answer stays on one step. Empty if there is none.
std::filesystem::path find_checkpoint(const std::filesystem::path& path);

// Reads on the calling rank alone. Anything missing or inconsistent is an InputError that names the file.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& step_folder);
  ~CheckpointReader();

  Index format_version() const;
  int saved_ranks() const;
  const RunState& state() const;
  std::vector<DenseRecord> dense() const;  // By name, as are the tables.
  const std::vector<TableSchema>& tables() const;
  Index rows(const std::string& table) const;

  // Passes on every row whose id is `wanted`, in pieces of bounded size.
  void read_rows(const std::string& table, const std::function<bool(Id)>& wanted,
                 const std::function<void(const TableRows&)>& take) const;

  // Reads everything and checks it.
  void verify() const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace shoal
