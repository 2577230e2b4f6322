#include "shoal/io/checkpoint_loader.h"

#include <future>

#include "shoal/comm/lists.h"
#include "shoal/framework/interruption.h"
#include "shoal/framework/placement.h"
#include "shoal/io/checkpoint_chain.h"

namespace shoal {
namespace {

using checkpoint::StoredSection;
using checkpoint::StoredStep;
using Kind = checkpoint::Section::Kind;

// A file that cannot be read for the moment is no reason to give up its checkpoint.
void read_collectively(Communicator& ranks, Index step, const std::function<void()>& work) {
  try {
    collectively(ranks, [&] {
      try {
        work();
      } catch (const hdf5::Unreadable& error) {
        fail("{}", error.what());
      }
    });
  } catch (const InputError& error) {
    throw DamagedCheckpoint(error.what(), step);
  }
}

template <class T>
void broadcast_list(Communicator& ranks, std::vector<T>& values) {
  Index count = count_of(values);
  ranks.broadcast(&count, sizeof(count), 0);
  values.resize(count);
  ranks.broadcast(values.data(), count * Index{sizeof(T)}, 0);
}

// Some consecutive blocks of a section, counted through all its shards.
class BlockRun {
 public:
  BlockRun(const StoredStep& step, const StoredSection& stored, Extent blocks)
      : step_(step), stored_(stored), block_(blocks.begin), left_(blocks.size()) {}

  // Empty once there are no more.
  template <class Piece>
  Piece next() {
    if (left_ == 0) {
      return {};
    }
    hdf5::prepare_library();
    for (; block_ >= stored_.blocks(rank_); ++rank_) {
      block_ -= stored_.blocks(rank_);
      part_.reset();
    }
    if (!part_) {
      part_.emplace(stored_.open_part(shard_.emplace(step_.open_shard(rank_)), rank_));
    }
    --left_;
    return part_->read_block<Piece>(block_++);
  }

 private:
  const StoredStep& step_;
  const StoredSection& stored_;
  Index rank_ = 0;
  Index block_;  // From the start of that rank's shard.
  Index left_;
  std::optional<hdf5::File> shard_;
  std::optional<checkpoint::PartReader> part_;
};

// On as many ranks as saved it each takes its own shard, whose rows then usually stay where they are.
std::vector<Extent> deal_blocks(const StoredStep& step, const StoredSection& stored, int ranks) {
  std::vector<Extent> runs;
  Index blocks = 0;
  for (Index rank = 0; rank < step.ranks(); ++rank) {
    runs.push_back({blocks, blocks + stored.blocks(rank)});
    blocks = runs.back().end;
  }
  if (step.ranks() != ranks) {
    runs.clear();
    for (int rank = 0; rank < ranks; ++rank) {
      runs.push_back(shard_extent(blocks, ranks, rank));
    }
  }
  return runs;
}

struct DealtBlocks {
  Communicator& ranks;
  const CheckpointLoader::Owner& owner;

  // Leaves this rank's own rows in `piece`, and returns what the others have for it.
  template <class Piece>
  std::vector<std::vector<char>> trade(Piece& piece) const {
    std::vector<std::vector<Index>> places(owner ? ranks.size() : 1);
    for (Index row = 0; row < count_of(piece.ids); ++row) {
      places[owner ? owner(piece.ids[row]) : 0].push_back(row);
    }
    std::vector<std::string> parcels(places.size());
    for (int peer = 0; peer < count_of(places); ++peer) {
      if (!owner || peer != ranks.rank()) {
        parcels[peer] = checkpoint::pack_rows(piece, places[peer]);
      }
    }
    std::vector<std::span<const char>> outgoing(ranks.size());
    for (int peer = 0; peer < ranks.size(); ++peer) {
      if (peer != ranks.rank()) {
        outgoing[peer] = parcels[owner ? peer : 0];
      }
    }
    if (owner) {
      checkpoint::keep_rows(piece, places[ranks.rank()]);
    }
    return exchange_lists(ranks, outgoing);
  }

  template <class Piece>
  void read(const StoredStep& step, const StoredSection& stored,
            const std::function<void(Piece&)>& take) const {
    const std::vector<Extent> runs = deal_blocks(step, stored, ranks.size());
    const Index rounds = std::ranges::max(runs, {}, &Extent::size).size();
    BlockRun mine(step, stored, runs[ranks.rank()]);
    // The next block is read and checked while this one goes into the table.
    std::future<Piece> ahead;
    for (Index round = 0; round < rounds; ++round) {
      Piece piece;
      read_collectively(ranks, step.state().step, [&] {
        piece = round == 0 ? mine.next<Piece>() : ahead.get();
        if (round + 1 < rounds) {
          ahead = std::async(std::launch::async, [&mine] { return mine.next<Piece>(); });
        }
      });
      const std::vector<std::vector<char>> parcels =
          ranks.size() > 1 ? trade(piece) : std::vector<std::vector<char>>();
      collectively(ranks, [&] {
        check_interruption();
        take(piece);
        for (const std::vector<char>& parcel : parcels) {
          if (!parcel.empty()) {
            piece = checkpoint::unpack_rows<Piece>(stored.section, {parcel.data(), parcel.size()});
            take(piece);
          }
        }
      });
    }
  }
};

}  // namespace

CheckpointLoader::CheckpointLoader(Communicator& ranks, const std::filesystem::path& step_folder)
    : ranks_(ranks) {
  std::exception_ptr too_new;
  read_collectively(ranks, -1, [&] {
    try {
      chain_ = std::make_unique<checkpoint::Chain>(step_folder);
    } catch (const checkpoint::NewerFormat&) {
      too_new = std::current_exception();
    }
  });
  collectively(ranks, [&] {
    if (too_new) {
      std::rethrow_exception(too_new);
    }
  });
  for (const StoredStep& step : chain_->steps()) {
    read_collectively(ranks, step.state().step, [&] { step.check_shards(ranks.rank(), ranks.size()); });
  }
}

CheckpointLoader::~CheckpointLoader() = default;

const std::filesystem::path& CheckpointLoader::folder() const {
  return chain_->newest().folder();
}

const RunState& CheckpointLoader::state() const {
  return chain_->newest().state();
}

bool CheckpointLoader::is_increment() const {
  return chain_->newest().base().has_value();
}

const std::vector<TableSchema>& CheckpointLoader::tables() const {
  return chain_->newest().schemas();
}

Index CheckpointLoader::rows(const std::string& table) const {
  return chain_->remaining(table, Kind::rows);
}

Index CheckpointLoader::waiting(const std::string& table) const {
  return chain_->remaining(table, Kind::waiting);
}

std::optional<DenseRecord> CheckpointLoader::dense(const std::string& name) const {
  std::optional<DenseRecord> found;
  read_collectively(ranks_, state().step, [&] {
    if (ranks_.rank() == 0) {
      found = chain_->newest().dense(name);
    }
  });
  if (sum_over(ranks_, found ? 1 : 0) == 0) {
    return {};
  }
  DenseRecord record = found ? std::move(*found) : DenseRecord{name};
  broadcast_list(ranks_, record.shape);
  broadcast_list(ranks_, record.values);
  std::string packed;
  for (const auto& state : record.state) {
    packed += checkpoint::pack_names({state.first});
  }
  broadcast(ranks_, packed, 0);
  std::string_view names = packed;
  for (const std::string& state : checkpoint::unpack_names(names)) {
    broadcast_list(ranks_, record.state[state]);
  }
  return record;
}

void CheckpointLoader::read_rows(const std::string& table, const Owner& owner,
                                 const std::function<void(const TableRows&)>& take) const {
  chain_->read_current(table, DealtBlocks{ranks_, owner}, take);
}

void CheckpointLoader::read_waiting(const std::string& table, const Owner& owner,
                                    const std::function<void(const WaitingIds&)>& take) const {
  chain_->read_current(table, DealtBlocks{ranks_, owner}, take);
}

void CheckpointLoader::read_sketch(
    const std::string& table, const std::function<void(Index, std::span<const std::uint32_t>)>& take) const {
  const StoredSection* stored = chain_->newest().find(table, Kind::sketch);
  if (stored == nullptr) {
    return;
  }
  const Index blocks = stored->blocks(0);
  BlockRun run(chain_->newest(), *stored, {0, ranks_.rank() == 0 ? blocks : 0});
  for (Index block = 0; block < blocks; ++block) {
    checkpoint::SketchWords words;
    read_collectively(ranks_, state().step, [&] { words = run.next<checkpoint::SketchWords>(); });
    broadcast_list(ranks_, words);
    collectively(ranks_, [&] { take(block * stored->block_rows, words); });
  }
}

}  // namespace shoal
