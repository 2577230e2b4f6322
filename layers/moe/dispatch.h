#pragma once

#include "shoal/layers/moe/experts.h"
#include "shoal/layers/moe/router.h"

namespace shoal {

// Carries one micro-batch's assignments to the ranks that have their experts, and the results back. All its
// calls are collective along the expert axis, and `send` waits for the device, since the host needs the
// counts.
//
// A row that has arrived is a token with one assignment. The experts gather their rows, so nothing is
// regrouped.
class Dispatch {
 public:
  struct Arrivals {
    Tensor x;
    const float* weights;
    Segments::View groups;  // By this rank's experts.
  };

  Dispatch(Device& device, Communicator& ranks, ExpertRoom& room);

  Arrivals send(const Tensor& x, const Router::Routes& routes, Index top_k);
  // The same way, for a row of each token.
  Tensor send_gradients(const Tensor& dy);

  // Each result has a row for each arrival.
  AssignmentRows bring_back(const Tensor& outputs);
  std::pair<AssignmentRows, AssignmentRows> bring_back(const Experts::Gradients& gradients);

 private:
  // A matrix whose rows are in the order of the routes' groups, and one with a row for each arrival.
  struct Ends {
    Tensor home, away;
  };

  void agree_on_counts();
  Tensor pack(const Tensor& by_token, const float* weights);
  void exchange(std::initializer_list<Ends> matrices, bool goes_home);
  AssignmentRows by_assignment(const Tensor& home) const { return {home, routes_.kept, row_of_.data()}; }

  Device& device_;
  Communicator& ranks_;
  ExpertRoom& room_;
  Router::Routes routes_{};
  Index top_k_ = 1;
  std::vector<Index> sent_, received_;  // Where each peer's rows begin, and the last one's end.
  Array<Segments::Range> all_ranges_;
  Array<std::int32_t> run_starts_;  // Of the arrivals, by peer and expert.
  Array<std::int32_t> row_of_, experts_;
  TensorBuffer x_, weights_;
  Segments groups_;
};

}  // namespace shoal
