// Collectives on lists in the host's memory, whose lengths only their senders know.
#pragma once

#include "shoal/comm/communicator.h"

namespace shoal {

// `outgoing` has a list for each rank, and the result one from each.
template <class T>
std::vector<std::vector<T>> exchange_lists(Communicator& group,
                                           const std::vector<std::span<const T>>& outgoing) {
  std::vector<Index> sent_counts(outgoing.size());
  std::vector<Index> received_counts(outgoing.size());
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < group.size(); ++peer) {
    sent_counts[peer] = count_of(outgoing[peer]);
    sends.push_back({peer, &sent_counts[peer], sizeof(Index)});
    receives.push_back({peer, &received_counts[peer], sizeof(Index)});
  }
  group.exchange(sends, receives);

  std::vector<std::vector<T>> incoming(outgoing.size());
  for (int peer = 0; peer < group.size(); ++peer) {
    incoming[peer].resize(received_counts[peer]);
    // A Transfer has no read-only kind.
    sends[peer] = {peer, const_cast<T*>(outgoing[peer].data()), sent_counts[peer] * Index{sizeof(T)}};
    receives[peer] = {peer, incoming[peer].data(), received_counts[peer] * Index{sizeof(T)}};
  }
  group.exchange(sends, receives);
  return incoming;
}

// The lists of all ranks, back to back in rank order.
template <class T>
std::vector<T> gather_lists(Communicator& group, std::vector<T> mine) {
  if (group.size() == 1) {
    return mine;
  }
  const std::vector<Index> counts = all_gather(group, count_of(mine));
  Index total = 0;
  for (const Index count : counts) {
    total += count;
  }
  std::vector<T> all(total);
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  T* next = all.data();
  for (int peer = 0; peer < group.size(); ++peer) {
    sends.push_back({peer, mine.data(), count_of(mine) * Index{sizeof(T)}});
    receives.push_back({peer, next, counts[peer] * Index{sizeof(T)}});
    next += counts[peer];
  }
  group.exchange(sends, receives);
  return all;
}

inline Index sum_over(Communicator& group, Index mine) {
  group.all_reduce(&mine, 1, DType::i64, Reduction::sum);
  return mine;
}

}  // namespace shoal
