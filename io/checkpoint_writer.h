#pragma once

#include "shoal/io/checkpoint_format.h"

namespace shoal {

struct CheckpointContents {
  RunState state;                  // Rank 0's counts,
  std::vector<DenseRecord> dense;  // and these too.
  std::vector<TableShard> tables;
  std::optional<CheckpointId> base;  // If the tables have only what has changed since then.
};

namespace checkpoint {

// Writes a draft in parts, so that the slow ones can run on another thread. Call each once, in this order.
class Writer {
 public:
  // Collective. Makes the draft's folder.
  Writer(Communicator& group, std::filesystem::path folder, CheckpointContents contents);

  // Does not communicate. The shard is on the disk when it returns.
  void write_shard();
  // Collective, once that has worked on all ranks.
  CheckpointId gather();
  // On rank 0 alone. After it the draft is whole.
  void write_manifest() const;

  Index step() const { return contents_.state.step; }

 private:
  struct Report {
    PartSummary part;
    Index remaining = 0;
  };

  struct Gathered {
    std::vector<PartSummary> parts;  // By rank.
    Index remaining = 0;
  };

  void for_each_section(const std::function<void(const TableShard&, const Section&)>& visit) const;

  Communicator& group_;
  int rank_;
  int ranks_;
  std::filesystem::path folder_;
  CheckpointContents contents_;
  std::vector<Report> reports_;  // These two have an entry for each section.
  std::vector<Gathered> sections_;
};

}  // namespace checkpoint
}  // namespace shoal
