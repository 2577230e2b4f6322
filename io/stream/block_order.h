// The order in which an epoch takes its blocks of rows, and which rank decodes each. It is a function of row
// numbers and the seed, in memory that does not grow with the rows.
#pragma once

#include <optional>
#include <queue>
#include <vector>

#include "shoal/framework/extent.h"
#include "shoal/framework/random.h"

namespace shoal {

// Consecutive rows that are stored alike.
struct Stretch {
  Extent rows;
  bool is_group = false;  // Of Parquet, which is read from its start. Text can be entered anywhere.
};

struct Shuffle {
  // Saved with a run. Another order needs another number, and must keep these for the runs that have them.
  static constexpr Index kWindowsOnly = 1;
  static constexpr Index kBlocksAndWindows = 2;

  Index window = 0;
  RandomKey seed;
  Index version = kBlocksAndWindows;

  // Rows that fit in one window are mixed well without that, and so alike in any format.
  bool moves_blocks(Index rows) const { return version == kBlocksAndWindows && rows > window; }
};

// A block of text is a fixed number of rows, and a block of Parquet is a row group. Several blocks are open
// at a time and give slices in turn, so that a window mixes even groups that are larger than itself.
class BlockOrder {
 public:
  struct Slice {
    Extent rows;
    Extent block;  // Its slices come in order.
    int rank = 0;
  };

  // `stretches` follow each other without a gap.
  BlockOrder(std::vector<Stretch> stretches, const std::optional<Shuffle>& shuffle, int ranks);

  // Equal for two lists of stretches if they give the same order.
  std::uint64_t fingerprint() const;

  void begin_epoch(Index epoch);
  // Has from 1 to `most` rows, of which the epoch must have some left. The order does not depend on `most`.
  Slice next(Index most);

 private:
  struct Lane {
    Extent block;
    int rank = 0;
    Index next_row = 0;
    Index turn_end = 0;
  };
  using Load = std::pair<Index, int>;  // Rows so far, and the rank.

  Index blocks() const { return first_blocks_.back(); }
  Index shuffled(Index place) const;
  Lane open_next_block();

  std::vector<Stretch> stretches_;
  std::optional<RandomKey> seed_;  // Set if blocks move.
  int ranks_;
  Index text_block_rows_ = 0;
  Index turn_rows_ = 0;
  Index most_lanes_ = 1;
  std::vector<Index> first_blocks_{0};  // Of each stretch.

  RandomKey key_;
  Index opened_ = 0;
  std::vector<Lane> lanes_;
  std::size_t lane_ = 0;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads_;
};

}  // namespace shoal
