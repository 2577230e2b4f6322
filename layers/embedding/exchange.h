#pragma once

#include "shoal/comm/communicator.h"

namespace shoal {

// Messages of several tables that travel in one all-to-all. Arrays are in the order of the peers.
class Exchange {
 public:
  void send(const void* data, std::span<const Index> counts, Index item_bytes) {
    cut(sends_, data, counts, item_bytes);
  }

  void send_to_all(const void* data, Index bytes, int ranks) {
    for (int peer = 0; peer < ranks; ++peer) {
      sends_.push_back({peer, const_cast<void*>(data), bytes});
    }
  }

  void receive(void* data, std::span<const Index> counts, Index item_bytes) {
    cut(receives_, data, counts, item_bytes);
  }

  // The bytes for other ranks that were added since the last call.
  Index take_outgoing_bytes(int rank) {
    Index bytes = 0;
    for (; counted_ < sends_.size(); ++counted_) {
      bytes += sends_[counted_].peer == rank ? 0 : sends_[counted_].bytes;
    }
    return bytes;
  }

  void run(Communicator& ranks) const { ranks.exchange(sends_, receives_); }

 private:
  static void cut(std::vector<Transfer>& transfers, const void* data, std::span<const Index> counts,
                  Index item_bytes) {
    auto* next = static_cast<std::byte*>(const_cast<void*>(data));
    for (int peer = 0; peer < count_of(counts); ++peer) {
      transfers.push_back({peer, next, counts[peer] * item_bytes});
      next += counts[peer] * item_bytes;
    }
  }

  std::vector<Transfer> sends_;
  std::vector<Transfer> receives_;
  std::size_t counted_ = 0;
};

}  // namespace shoal
