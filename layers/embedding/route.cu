#include <numeric>

#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/exchange.h"
#include "shoal/layers/embedding/route.h"

namespace shoal {
namespace {

struct FindPeers {
  DistinctIds distinct;
  Sharding sharding;
  int rank;
  int ranks;
  const int* hop;
  std::int32_t* peers;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (!distinct.has(i)) {
      peers[i] = kNone;
    } else {
      // The ids of a replicated table stay here until the last hop.
      peers[i] = sharding == Sharding::replicated ? rank : hop[owner_of(distinct.ids[i], ranks, sharding)];
    }
  }
};

Index total(const std::vector<Index>& counts) {
  return std::accumulate(counts.begin(), counts.end(), Index{0});
}

}  // namespace

Route::Route(Device& device, Group& group, std::vector<Hop> hops) : device_(device), group_(group) {
  stages_.emplace_back(device);
  for (const Hop& hop : hops) {
    hops_.emplace_back(device, hop);
    stages_.emplace_back(device);
  }
}

bool Route::spreads(int hop, Index table) const {
  return hop + 1 == hops() && tables_[table].sharding == Sharding::replicated;
}

DistinctIds Route::distinct(int stage, Index table) const {
  DistinctIds ids = stages_[stage].ids.distinct(table);
  if (stage < hops_done_) {
    const std::vector<Index>& sent = traffic(stage, table).sent;
    ids.capacity = spreads(stage, table) ? sent.front() : total(sent);
  }
  return ids;
}

void Route::prepare(std::vector<Request> tables) {
  tables_ = std::move(tables);
  bytes_sent_.assign(tables_.size(), 0);
  hops_done_ = 0;
  std::vector<Deduplicator::Shape> shapes;
  shapes.reserve(tables_.size());
  for (const Request& table : tables_) {
    shapes.push_back(table.shape);
  }
  prepare_stage(0, shapes);
}

void Route::prepare_stage(int stage, std::span<const Deduplicator::Shape> shapes) {
  Deduplicator& ids = stages_[stage].ids;
  ids.prepare(shapes);
  std::vector<Grouping::List> lists(tables_.size());
  for (Index table = 0; table < ids.lists(); ++table) {
    if (tables_[table].learns) {
      lists[table] = {ids.index_of(table), stage == 0 ? tables_[table].summed : ids.positions(table),
                      ids.distinct(table).capacity};
    }
  }
  stages_[stage].by_id.prepare(lists);
}

void Route::start() {
  run_stage(0);
}

void Route::run_stage(int stage) {
  stages_[stage].ids.run();
  if (stage < hops()) {
    order_by_peer(stage);
  }
  stages_[stage].by_id.run();
}

void Route::order_by_peer(int stage) {
  Stage& here = stages_[stage];
  Index capacity = 0;
  for (Index table = 0; table < here.ids.lists(); ++table) {
    capacity += here.ids.distinct(table).capacity;
  }
  std::int32_t* peers = here.peers.resize(capacity);
  Parts<FindPeers> parts;
  std::vector<Grouping::List> lists;
  for (Index table = 0; table < here.ids.lists(); ++table) {
    const DistinctIds ids = here.ids.distinct(table);
    parts.add(ids.capacity,
              {ids, tables_[table].sharding, group_.rank(), group_.size(), hops_[stage].data(), peers});
    lists.push_back({peers, ids.capacity, group_.size()});
    peers += ids.capacity;
  }
  for_each(device_, parts);
  here.by_peer.prepare(lists);
  here.by_peer.run();
  std::vector<const std::int32_t*> orders(lists.size());
  for (Index table = 0; table < here.ids.lists(); ++table) {
    orders[table] = here.by_peer.view(table).order;
  }
  here.ids.reorder(orders);
}

void Route::exchange_counts(int hop) {
  const int ranks = group_.size();
  group_.device().await();
  std::vector<std::vector<Index>> sent = stages_[hop].by_peer.sizes();
  std::vector<std::int32_t> mine;
  for (Index table = 0; table < count_of(sent); ++table) {
    if (spreads(hop, table)) {
      sent[table].assign(ranks, total(sent[table]));
    }
    mine.insert(mine.end(), sent[table].begin(), sent[table].end());
  }
  std::vector<std::int32_t> matrix(mine.size() * ranks);
  group_.host().all_gather(mine.data(), matrix.data(), count_of(mine) * Index{sizeof(std::int32_t)});

  stages_[hop].traffic.clear();
  for (Index table = 0; table < count_of(sent); ++table) {
    std::vector<Index> received(ranks);
    for (int peer = 0; peer < ranks; ++peer) {
      received[peer] = matrix[peer * count_of(mine) + table * ranks + group_.rank()];
    }
    stages_[hop].traffic.push_back({std::move(sent[table]), std::move(received)});
  }
}

void Route::exchange_ids(int hop) {
  std::vector<Deduplicator::Shape> shapes;
  for (Index table = 0; table < count_of(tables_); ++table) {
    shapes.push_back({total(traffic(hop, table).received), tables_[table].shape.most_distinct});
  }
  prepare_stage(hop + 1, shapes);

  Exchange messages;
  for (Index table = 0; table < count_of(tables_); ++table) {
    const Traffic& counts = traffic(hop, table);
    const auto pass = [&](const auto* from, auto* to) {
      if (spreads(hop, table)) {
        messages.send_to_all(from, counts.sent.front() * Index{sizeof(*from)}, group_.size());
      } else {
        messages.send(from, counts.sent, sizeof(*from));
      }
      messages.receive(to, counts.received, sizeof(*from));
    };
    const DistinctIds ids = stage(hop).distinct(table);
    pass(ids.ids, stage(hop + 1).ids(table));
    pass(ids.occurrences, stage(hop + 1).occurrences(table));
    bytes_sent_[table] += messages.take_outgoing_bytes(group_.rank());
  }
  messages.run(group_.device());
}

void Route::finish() {
  for (; hops_done_ < hops(); ++hops_done_) {
    exchange_counts(hops_done_);
    exchange_ids(hops_done_);
    run_stage(hops_done_ + 1);
  }
}

}  // namespace shoal
