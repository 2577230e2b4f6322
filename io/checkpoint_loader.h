#pragma once

#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

// A file of the checkpoint is missing, or is not what was saved. It names the file.
class DamagedCheckpoint : public InputError {
 public:
  DamagedCheckpoint(const std::string& message, Index step) : InputError(message), step_(step) {}

  // That of the file, which may be a base; negative if it is not known.
  Index step() const { return step_; }

 private:
  Index step_;
};

// Reads a checkpoint with all ranks together, however many saved it. Each block is read by one rank, which
// passes its rows on to their owners. An error, also one in `take`, is thrown on every rank.
class CheckpointLoader {
 public:
  // Gives the rank that gets an id. Where there is no such function, every rank gets every id.
  using Owner = std::function<int(Id)>;

  // Collective.
  CheckpointLoader(Communicator& ranks, const std::filesystem::path& step_folder);
  ~CheckpointLoader();

  Communicator& ranks() const { return ranks_; }
  const std::filesystem::path& folder() const;
  const RunState& state() const;
  bool is_increment() const;
  const std::vector<TableSchema>& tables() const;
  Index rows(const std::string& table) const;
  Index waiting(const std::string& table) const;

  // These are collective. `take` must neither communicate nor use HDF5.
  std::optional<DenseRecord> dense(const std::string& name) const;
  void read_rows(const std::string& table, const Owner& owner,
                 const std::function<void(const TableRows&)>& take) const;
  void read_waiting(const std::string& table, const Owner& owner,
                    const std::function<void(const WaitingIds&)>& take) const;
  void read_sketch(const std::string& table,
                   const std::function<void(Index first, std::span<const std::uint32_t>)>& take) const;

 private:
  Communicator& ranks_;
  std::unique_ptr<checkpoint::Chain> chain_;
};

}  // namespace shoal
