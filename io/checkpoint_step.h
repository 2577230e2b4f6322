// One step's folder, full or an increment, as its manifest describes it.
#pragma once

#include "shoal/io/checkpoint_shard.h"

namespace shoal::checkpoint {

// A section, and where its rows are.
struct StoredSection {
  Section section;
  Index block_rows = 0;
  std::vector<PartSummary> parts;  // By rank.
  Index remaining = 0;             // With the unchanged ones, which an increment leaves to its bases.

  Index rows() const;
  Index blocks(Index rank) const;
  PartReader open_part(const hdf5::File& shard, Index rank) const;
};

class StoredStep {
 public:
  // Opens no shard.
  explicit StoredStep(const std::filesystem::path& step_folder);

  const std::filesystem::path& folder() const { return folder_; }
  Index version() const { return version_; }
  Index ranks() const { return ranks_; }
  const RunState& state() const { return state_; }
  const std::vector<TableSchema>& schemas() const { return schemas_; }
  const std::optional<CheckpointId>& base() const { return base_; }
  std::uint64_t fingerprint() const { return fingerprint_; }

  // Null if the table has no such section.
  const StoredSection* find(const std::string& table, Section::Kind kind) const;

  // Have one open at a time, since there may be more of them than a process may have files.
  hdf5::File open_shard(Index rank) const;
  // Refuses one that is missing, cut short or not this step's. Reads no rows.
  void check_shards(Index first = 0, Index stride = 1) const;

  std::vector<std::string> dense_names() const;
  std::optional<DenseRecord> dense(const std::string& name) const;

 private:
  void read_sections(const TableSchema& schema);

  std::filesystem::path folder_;
  hdf5::File manifest_;
  Index version_;
  Index ranks_;
  RunState state_;
  std::optional<CheckpointId> base_;
  std::uint64_t fingerprint_ = 0;
  std::vector<TableSchema> schemas_;
  std::map<std::string, std::vector<StoredSection>> sections_;  // By table.
};

}  // namespace shoal::checkpoint
