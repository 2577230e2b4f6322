#include "shoal/io/stream/block_order.h"

#include <algorithm>
#include <bit>

namespace shoal {
namespace {

// Runs depend on all of these.
constexpr Index kTextBlocksInWindow = 64;
constexpr Index kFewestBlockRows = 64;
constexpr Index kMostBlockRows = 4096;
constexpr Index kUsualLanes = 16;  // An open row group holds a page and a dictionary for each column.
constexpr Index kMostTurnRows = 16384;
constexpr int kFeistelRounds = 8;

}  // namespace

BlockOrder::BlockOrder(std::vector<Stretch> stretches, const std::optional<Shuffle>& shuffle, int ranks)
    : stretches_(std::move(stretches)), ranks_(ranks), turn_rows_(kMostTurnRows) {
  const Index rows = stretches_.back().rows.end - stretches_.front().rows.begin;
  // Where blocks stay in place, their size only shares out the work.
  Index block_rows = rows / (8 * Index{ranks});
  if (shuffle && shuffle->moves_blocks(rows)) {
    seed_ = shuffle->seed.with("block order");
    block_rows = shuffle->window / kTextBlocksInWindow;
    most_lanes_ = std::max(kUsualLanes, shuffle->window / kMostTurnRows);
    turn_rows_ = std::max(shuffle->window / most_lanes_, kFewestBlockRows);
  }
  text_block_rows_ = std::clamp(block_rows, kFewestBlockRows, kMostBlockRows);
  for (const Stretch& stretch : stretches_) {
    first_blocks_.push_back(blocks() +
                            (stretch.is_group ? 1 : ceil_div(stretch.rows.size(), text_block_rows_)));
  }
}

std::uint64_t BlockOrder::fingerprint() const {
  if (!seed_) {
    return 0;
  }
  RandomKey hash(0);
  for (const Stretch& stretch : stretches_) {
    hash = hash.with(stretch.rows.size()).with(stretch.is_group ? 1 : 0);
  }
  return hash.bits64(0);
}

// A Feistel network permutes the numbers below a power of four. Those that are too large go through it again.
Index BlockOrder::shuffled(Index place) const {
  const unsigned half_bits =
      std::max<unsigned>((std::bit_width(static_cast<std::uint64_t>(blocks())) + 1) / 2, 3);
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
  auto value = static_cast<std::uint64_t>(place);
  do {
    for (int round = 0; round < kFeistelRounds; ++round) {
      const std::uint64_t low = value & mask;
      const std::uint64_t scramble = key_.with(round).bits64(static_cast<Index>(low));
      value = low << half_bits | (((value >> half_bits) ^ scramble) & mask);
    }
  } while (static_cast<Index>(value) >= blocks());
  return static_cast<Index>(value);
}

void BlockOrder::begin_epoch(Index epoch) {
  key_ = seed_.value_or(RandomKey()).with(epoch);
  opened_ = 0;
  loads_ = {};
  for (int rank = 0; rank < ranks_; ++rank) {
    loads_.emplace(0, rank);
  }
  // Equal groups end together, so 17 of them go as 9 and 8, and not as 16 and 1.
  lanes_.assign(ceil_div(blocks(), ceil_div(blocks(), most_lanes_)), {});
  lane_ = lanes_.size() - 1;
}

BlockOrder::Lane BlockOrder::open_next_block() {
  const Index number = seed_ ? shuffled(opened_) : opened_;
  ++opened_;
  const Index place = std::ranges::upper_bound(first_blocks_, number) - first_blocks_.begin() - 1;
  Extent block = stretches_[place].rows;
  if (!stretches_[place].is_group) {
    block.begin += (number - first_blocks_[place]) * text_block_rows_;
    block.end = std::min(block.end, block.begin + text_block_rows_);
  }
  const auto [load, rank] = loads_.top();
  loads_.pop();
  loads_.emplace(load + block.size(), rank);
  return {block, rank, block.begin, block.begin};
}

BlockOrder::Slice BlockOrder::next(Index most) {
  while (lanes_[lane_].next_row == lanes_[lane_].turn_end) {
    lane_ = (lane_ + 1) % lanes_.size();
    Lane& lane = lanes_[lane_];
    if (lane.next_row == lane.block.end && opened_ < blocks()) {
      lane = open_next_block();
    }
    lane.turn_end = std::min(lane.next_row + turn_rows_, lane.block.end);
  }
  Lane& lane = lanes_[lane_];
  const Extent rows{lane.next_row, std::min(lane.next_row + most, lane.turn_end)};
  lane.next_row = rows.end;
  return {rows, lane.block, lane.rank};
}

}  // namespace shoal
