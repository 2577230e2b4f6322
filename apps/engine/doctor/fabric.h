#pragma once

#include <string>

#include "shoal/comm/communicator.h"
#include "shoal/framework/device.h"

namespace shoal::doctor {

// One way in which the ranks talk: MPI between the hosts' memories, or NCCL between the GPUs'.
struct Fabric {
  void finish() const {
    messages.await();
    memory.synchronize();
  }

  std::string name;  // Of its checks.
  Communicator& messages;
  Device& memory;
  Communicator& hosts;  // The same ranks, for agreeing on things.
};

// Sends each rank its own part of `from`, and gets each rank's into `to`.
inline void all_to_all(Communicator& ranks, void* from, void* to, Index bytes_each) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    sends.push_back({peer, static_cast<std::byte*>(from) + peer * bytes_each, bytes_each});
    receives.push_back({peer, static_cast<std::byte*>(to) + peer * bytes_each, bytes_each});
  }
  ranks.exchange(sends, receives);
}

}  // namespace shoal::doctor
