#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/layers/moe/gate.h"

namespace shoal {

struct CapacityRule {
  enum class Order : std::uint8_t { position, probs };

  double factor = 0;  // 0: nothing is dropped.
  Order order = Order::position;

  // How many assignments an expert keeps, over all ranks.
  SHOAL_HOST_DEVICE std::int64_t of(const GateRule& gate, std::int64_t tokens) const {
    constexpr double kBelowOne = 1 - 1e-14;  // In binary, 1.1 * 10 is a little above 11.
    return static_cast<std::int64_t>(
        ceil(kBelowOne * factor * static_cast<double>(gate.top_k * tokens) / gate.experts));
  }
};

// Drops what exceeds the experts' capacity, alike on any ranks, and without the host.
//
// Each assignment has a number that is its place in the queue for its expert, and the ranks find each
// expert's cut-off digit by digit, from their summed histograms.
class Capacity {
 public:
  Capacity(Device& device, Communicator& ranks, const GateRule& gate, const CapacityRule& rule);

  // What `drop` sums over the ranks, for a micro-batch of so many samples with so many tokens at most.
  Index summed_bytes(Index samples, Index longest) const;

  // Collective. `kept` gets the chosen experts, or kNone. `places` are the micro-batch's in the global batch.
  void drop(const Jagged& jagged, Extent places, const Choices& choices, const TokenCounts* counts,
            std::int32_t* kept);

 private:
  int digits(Index samples, Index longest) const;

  Device& device_;
  Communicator& ranks_;
  GateRule gate_;
  CapacityRule rule_;
  Array<std::int32_t> histograms_;
  Array<std::int32_t> cut_digits_;
  Array<std::int64_t> room_;
  Array<std::uint8_t> undecided_;
};

}  // namespace shoal
