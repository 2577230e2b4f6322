// Checkpoints as host data. The layout on disk is described in docs/checkpoints.md.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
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
  bool has_waiting = false;  // The count filter keeps exact counts of the ids that have no row yet.
  Index sketch_words = 0;    // The size of the count filter's sketch, if it has one.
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

// Some of the ids that the count filter has seen but not admitted, with one entry for each in every member.
struct WaitingIds {
  std::vector<Id> ids;
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> last_seen;
};

// What an increment says of a table's rows, or of its waiting ids, beside those that have changed.
struct Removals {
  std::vector<Id> ids;  // Those that have gone since its base.
  Index remaining = 0;  // All that are there now, changed or not.
};

// This rank's part of a table. The functions are asked for consecutive pieces of bounded size, one at a time
// but on any thread, and must not communicate. The sketch is the same on all ranks, and only rank 0 is asked
// for it.
struct TableShard {
  TableSchema schema;
  Index rows = 0;
  std::function<TableRows(Index first, Index count)> read;
  Index waiting = 0;
  std::function<WaitingIds(Index first, Index count)> read_waiting;
  std::function<std::vector<std::uint32_t>(Index first, Index count)> read_sketch;
  Removals removed_rows;
  Removals removed_waiting;
};

// How an increment names its base.
struct CheckpointId {
  Index step = 0;
  std::uint64_t fingerprint = 0;
};

// The step folder that `path` means: it may be a run folder, its `checkpoints`, `latest`, a step folder or
// a `checkpoint.h5`. Links are resolved, so the answer stays on one step. Empty if there is none.
std::filesystem::path find_checkpoint(const std::filesystem::path& path);

// From the manifest alone.
RunState read_run_state(const std::filesystem::path& step_folder);

namespace checkpoint {
class Chain;
}  // namespace checkpoint

// Reads on the calling rank alone. Anything missing or inconsistent is an InputError that names the file. An
// increment reads as a whole checkpoint does, in 8 bytes of memory for each id that its chain has changed.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& step_folder);
  ~CheckpointReader();

  Index format_version() const;
  int saved_ranks() const;
  const RunState& state() const;
  // Of an increment, the steps that it builds on, down to the full one.
  std::vector<Index> bases() const;
  std::vector<DenseRecord> dense() const;  // By name, as are the tables.
  std::optional<DenseRecord> dense(const std::string& name) const;
  const std::vector<TableSchema>& tables() const;
  Index rows(const std::string& table) const;
  Index waiting(const std::string& table) const;

  // Passes on every row whose id is `wanted`, or with no such test every row, in pieces of bounded size.
  void read_rows(const std::string& table, const std::function<bool(Id)>& wanted,
                 const std::function<void(const TableRows&)>& take) const;

  // The same for the waiting ids. A table that was saved without them has none.
  void read_waiting(const std::string& table, const std::function<bool(Id)>& wanted,
                    const std::function<void(const WaitingIds&)>& take) const;

  // Passes on the whole sketch, if there is one, in consecutive pieces of bounded size.
  void read_sketch(const std::string& table,
                   const std::function<void(Index first, std::span<const std::uint32_t>)>& take) const;

  // Reads everything and checks it.
  void verify() const;

 private:
  std::unique_ptr<checkpoint::Chain> chain_;
};

}  // namespace shoal
