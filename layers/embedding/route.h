#pragma once

#include <deque>

#include "shoal/comm/group.h"
#include "shoal/comm/relays.h"
#include "shoal/layers/embedding/deduplicator.h"
#include "shoal/layers/embedding/grouping.h"
#include "shoal/layers/embedding/table_spec.h"

namespace shoal {

// The way of one batch's ids to their owners, for all tables. It reads no table, so it can be found ahead.
//
// Stage 0 holds the ids that this rank asks for. Hop h passes the distinct ids of stage h on, and what
// arrives is stage h + 1, in the order of the senders. The last stage is at the owners. One rank has no hop.
class Route {
 public:
  struct Request {
    Deduplicator::Shape shape;
    Index summed = 0;  // The first so many positions will have gradients to sum.
    bool learns = false;
    Sharding sharding = Sharding::modulo;
  };

  // How many distinct ids of a table a hop has moved, by peer.
  struct Traffic {
    std::vector<Index> sent, received;
  };

  Route(Device& device, Group& group, std::vector<Hop> hops);

  // Host work. Then fill the ids of `stage(0)`.
  void prepare(std::vector<Request> tables);
  // What needs no other rank. On one rank that is all, and it can be recorded.
  void start();
  // Collective, and waits for the current stream. Does nothing the second time.
  void finish();

  int hops() const { return static_cast<int>(hops_.size()); }
  const Deduplicator& stage(int stage) const { return stages_[stage].ids; }
  // With the exact number, once it has been sent.
  DistinctIds distinct(int stage, Index table) const;
  // A stage's positions by their distinct id, for tables that learn.
  Grouping::View groups(int stage, Index table) const { return stages_[stage].by_id.view(table); }
  const Traffic& traffic(int hop, Index table) const { return stages_[hop].traffic[table]; }
  // Whether this hop hands the same ids to every rank.
  bool spreads(int hop, Index table) const;
  Index bytes_sent(Index table) const { return bytes_sent_[table]; }

 private:
  struct Stage {
    explicit Stage(Device& device) : ids(device), by_id(device), peers(device), by_peer(device) {}

    Deduplicator ids;
    Grouping by_id;
    Array<std::int32_t> peers;
    Grouping by_peer;
    std::vector<Traffic> traffic;
  };

  void prepare_stage(int stage, std::span<const Deduplicator::Shape> shapes);
  void run_stage(int stage);
  void order_by_peer(int stage);
  void exchange_counts(int hop);
  void exchange_ids(int hop);

  Device& device_;
  Group& group_;
  std::vector<Array<int>> hops_;
  std::deque<Stage> stages_;
  std::vector<Request> tables_;
  std::vector<Index> bytes_sent_;
  int hops_done_ = 0;
};

}  // namespace shoal
