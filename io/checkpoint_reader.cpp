#include "shoal/framework/interruption.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/checkpoint_chain.h"

namespace shoal {
namespace {

using checkpoint::StoredSection;
using checkpoint::StoredStep;
using Kind = checkpoint::Section::Kind;

// Every block that has a wanted id.
struct AllShards {
  std::function<bool(Id)> wanted;

  template <class Piece>
  void read(const StoredStep& step, const StoredSection& stored,
            const std::function<void(Piece&)>& take) const {
    for (Index rank = 0; rank < step.ranks(); ++rank) {
      if (stored.blocks(rank) == 0) {
        continue;
      }
      const hdf5::File shard = step.open_shard(rank);
      const checkpoint::PartReader part = stored.open_part(shard, rank);
      for (Index block = 0; block < part.blocks(); ++block) {
        check_interruption();
        auto piece = part.read_block<Piece>(block, wanted);
        take(piece);
      }
    }
  }
};

}  // namespace

RunState read_run_state(const std::filesystem::path& step_folder) {
  return StoredStep(step_folder).state();
}

CheckpointReader::CheckpointReader(const std::filesystem::path& step_folder)
    : chain_(std::make_unique<checkpoint::Chain>(step_folder)) {
  // Refuses a checkpoint that is not whole before any of it is loaded.
  for (const StoredStep& step : chain_->steps()) {
    step.check_shards();
  }
}

CheckpointReader::~CheckpointReader() = default;

Index CheckpointReader::format_version() const {
  return chain_->newest().version();
}

int CheckpointReader::saved_ranks() const {
  return static_cast<int>(chain_->newest().ranks());
}

const RunState& CheckpointReader::state() const {
  return chain_->newest().state();
}

std::vector<Index> CheckpointReader::bases() const {
  std::vector<Index> steps;
  for (const StoredStep& step : chain_->steps()) {
    if (const std::optional<CheckpointId>& base = step.base()) {
      steps.push_back(base->step);
    }
  }
  return steps;
}

std::vector<DenseRecord> CheckpointReader::dense() const {
  std::vector<DenseRecord> records;
  for (const std::string& name : chain_->newest().dense_names()) {
    if (std::optional<DenseRecord> record = dense(name)) {
      records.push_back(std::move(*record));
    }
  }
  return records;
}

std::optional<DenseRecord> CheckpointReader::dense(const std::string& name) const {
  return chain_->newest().dense(name);
}

const std::vector<TableSchema>& CheckpointReader::tables() const {
  return chain_->newest().schemas();
}

Index CheckpointReader::rows(const std::string& table) const {
  return chain_->remaining(table, Kind::rows);
}

Index CheckpointReader::waiting(const std::string& table) const {
  return chain_->remaining(table, Kind::waiting);
}

void CheckpointReader::read_rows(const std::string& table, const std::function<bool(Id)>& wanted,
                                 const std::function<void(const TableRows&)>& take) const {
  chain_->read_current(table, AllShards{wanted}, take);
}

void CheckpointReader::read_waiting(const std::string& table, const std::function<bool(Id)>& wanted,
                                    const std::function<void(const WaitingIds&)>& take) const {
  chain_->read_current(table, AllShards{wanted}, take);
}

void CheckpointReader::read_sketch(
    const std::string& table, const std::function<void(Index, std::span<const std::uint32_t>)>& take) const {
  if (const StoredSection* stored = chain_->newest().find(table, Kind::sketch)) {
    Index first = 0;
    AllShards{nullptr}.read<checkpoint::SketchWords>(chain_->newest(), *stored,
                                                     [&](checkpoint::SketchWords& words) {
                                                       take(first, words);
                                                       first += count_of(words);
                                                     });
  }
}

void CheckpointReader::verify() const {
  for (const std::string& name : chain_->newest().dense_names()) {
    dense(name);
  }
  for (const TableSchema& schema : tables()) {
    Index found_rows = 0;
    Index found_waiting = 0;
    read_rows(schema.name, nullptr, [&](const TableRows& piece) { found_rows += count_of(piece.ids); });
    read_waiting(schema.name, nullptr,
                 [&](const WaitingIds& piece) { found_waiting += count_of(piece.ids); });
    require(found_rows == rows(schema.name) && found_waiting == waiting(schema.name),
            "{}: table '{}' should have {} rows and {} waiting ids, but has {} and {}",
            chain_->newest().folder().string(), schema.name, rows(schema.name), waiting(schema.name),
            found_rows, found_waiting);
    read_sketch(schema.name, [](Index, std::span<const std::uint32_t>) {});
  }
}

}  // namespace shoal
