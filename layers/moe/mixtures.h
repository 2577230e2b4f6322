#pragma once

#include <deque>

#include "shoal/comm/communicator.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/moe/router_tally.h"

namespace shoal {

// Memory that a pass of one layer uses and leaves. Its rows are not the graph's, so the graph cannot plan it.
struct ExpertRoom {
  explicit ExpertRoom(Device& device)
      : results(device),
        d_hidden(device),
        d_weights(device),
        of_products(device),
        home_rows(device),
        home_weights(device),
        d_outputs(device) {}

  TensorBuffer results, d_hidden, d_weights, of_products;
  TensorBuffer home_rows, home_weights, d_outputs;  // Of a dispatch.
};

// A service of the graph: what its layers of type "moe" share.
class Mixtures {
 public:
  // The communicators are the device's.
  Mixtures(Device& device, Communicator& along_data, Communicator& along_experts)
      : along_data_(along_data), along_experts_(along_experts), routed_room_(device), shared_room_(device) {}

  Communicator& along_data() const { return along_data_; }
  Communicator& along_experts() const { return along_experts_; }
  ExpertRoom& routed_room() { return routed_room_; }
  ExpertRoom& shared_room() { return shared_room_; }
  // Of all stages' layers.
  std::deque<RouterTally>& tallies() { return tallies_; }

  // After backward. `loss` is on the device.
  void add_losses(double* loss) const {
    for (const RouterTally& tally : tallies_) {
      tally.add_losses(loss);
    }
  }

  // With the update.
  void end_step() const {
    for (const RouterTally& tally : tallies_) {
      tally.end_step();
    }
  }

 private:
  Communicator& along_data_;
  Communicator& along_experts_;
  ExpertRoom routed_room_, shared_room_;
  std::deque<RouterTally> tallies_;
};

}  // namespace shoal
