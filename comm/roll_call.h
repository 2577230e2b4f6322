// How ranks find out who is missing once MPI no longer gets through: by notes in a folder that all of them
// see.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

struct RankNote {
  enum class State : std::uint8_t {
    waiting,
    stalled,  // Neither waiting for others, nor getting on with something lengthy.
    working,
  };

  std::uint64_t stamp = 0;  // Differs from note to note, so that no two clocks need agree.
  State state = State::stalled;
  std::string doing;  // "in an all-reduce while training (step 7)".
};

using RankNotes = std::vector<std::optional<RankNote>>;  // By rank.

// Nothing here throws: a note that cannot be written or read is absent.
class RollCall {
 public:
  RollCall(std::filesystem::path folder, int rank, int ranks)
      : folder_(std::move(folder)), rank_(rank), ranks_(ranks) {}

  void open() const;
  void close() const;
  bool is_open() const;

  void answer(const RankNote& note) const;
  RankNotes read() const;
  // True for the first rank to ask.
  bool take_the_word() const;

 private:
  std::filesystem::path folder_;
  int rank_;
  int ranks_;
};

// Who holds the job up, from two readings of the notes. Nothing if those who do not wait are all at work.
std::optional<std::string> find_the_missing(const RankNotes& earlier, const RankNotes& later,
                                            std::span<const std::string> hosts);

// "rank 3" or "ranks 0-2, 5", of ascending ranks.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace shoal
