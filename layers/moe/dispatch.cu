#include "shoal/framework/launch_packs.h"
#include "shoal/layers/moe/dispatch.h"

namespace shoal {
namespace {

struct PackRows {
  Tensor by_token, packed;
  const std::int32_t* order;
  std::int32_t top_k;
  const float* weights;  // Optional; the next two are written only with it.
  float* packed_weights;
  std::int32_t* row_of;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const std::int32_t assignment = order[r];
    store(packed, r, c, load(by_token, assignment / top_k, c));
    if (c == 0 && weights != nullptr) {
      packed_weights[r] = weights[assignment];
      row_of[assignment] = static_cast<std::int32_t>(r);
    }
  }
};

struct FindExperts {
  const std::int32_t* run_starts;
  std::int32_t runs, my_experts;
  std::int32_t* experts;

  SHOAL_HOST_DEVICE void operator()(Index r) const {
    experts[r] = last_up_to(run_starts, runs, r) % my_experts;
  }
};

}  // namespace

Dispatch::Dispatch(Device& device, Communicator& ranks, ExpertRoom& room)
    : device_(device),
      ranks_(ranks),
      room_(room),
      all_ranges_(device),
      run_starts_(device),
      row_of_(device),
      experts_(device),
      x_(device),
      weights_(device),
      groups_(device) {}

void Dispatch::agree_on_counts() {
  const Index experts = routes_.groups.key_bound;
  const Index each = experts / ranks_.size();
  ranks_.all_gather(routes_.groups.ranges, all_ranges_.resize(ranks_.size() * experts),
                    experts * Index{sizeof(Segments::Range)});
  ranks_.await();
  const std::vector<Segments::Range> ranges = all_ranges_.to_host();
  const auto count = [&](Index from, Index to, Index expert) {
    const Segments::Range range = ranges[from * experts + to * each + expert];
    return range.end - range.begin;
  };
  sent_ = received_ = {0};
  std::vector<std::int32_t> run_starts;
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    sent_.push_back(sent_.back());
    received_.push_back(received_.back());
    for (Index expert = 0; expert < each; ++expert) {
      run_starts.push_back(static_cast<std::int32_t>(received_.back()));
      sent_.back() += count(ranks_.rank(), peer, expert);
      received_.back() += count(peer, ranks_.rank(), expert);
    }
  }
  run_starts_.assign(run_starts);
}

Tensor Dispatch::pack(const Tensor& by_token, const float* weights) {
  const Tensor packed = room_.home_rows.resize(sent_.back(), by_token.cols, by_token.type);
  for_packs(device_, packed.rows, packed.cols,
            PackRows{by_token, packed, routes_.groups.order, static_cast<std::int32_t>(top_k_), weights,
                     room_.home_weights.resize_packed(packed.rows, 1).row<float>(0), row_of_.data()});
  return packed;
}

void Dispatch::exchange(std::initializer_list<Ends> matrices, bool goes_home) {
  const auto piece = [](const Tensor& matrix, const std::vector<Index>& starts, int peer) {
    const Tensor rows = matrix.slice(starts[peer], starts[peer + 1] - starts[peer]);
    return Transfer{peer, rows.data, rows.bytes()};
  };
  std::vector<Transfer> at_home;
  std::vector<Transfer> away;
  for (const Ends& ends : matrices) {
    for (int peer = 0; peer < ranks_.size(); ++peer) {
      at_home.push_back(piece(ends.home, sent_, peer));
      away.push_back(piece(ends.away, received_, peer));
    }
  }
  ranks_.exchange(goes_home ? away : at_home, goes_home ? at_home : away);
}

Dispatch::Arrivals Dispatch::send(const Tensor& x, const Router::Routes& routes, Index top_k) {
  routes_ = routes;
  top_k_ = top_k;
  row_of_.resize(routes.groups.positions);
  agree_on_counts();
  const Index count = received_.back();
  const Tensor packed = pack(x, routes.weights);
  exchange({{packed, x_.resize(count, x.cols, x.type)},
            {room_.home_weights.view(), weights_.resize_packed(count, 1)}},
           false);
  const auto runs = static_cast<std::int32_t>(run_starts_.size());
  for_each(device_, count,
           FindExperts{run_starts_.data(), runs, runs / ranks_.size(), experts_.resize(count)});
  groups_.group(experts_.data(), count, runs / ranks_.size());
  return {x_.view(), weights_.view().row<float>(0), groups_.view()};
}

Tensor Dispatch::send_gradients(const Tensor& dy) {
  const Tensor arrived = room_.d_outputs.resize(received_.back(), dy.cols, dy.type);
  exchange({{pack(dy, nullptr), arrived}}, false);
  return arrived;
}

AssignmentRows Dispatch::bring_back(const Tensor& outputs) {
  const Tensor home = room_.home_rows.resize(sent_.back(), outputs.cols, outputs.type);
  exchange({{home, outputs}}, true);
  return by_assignment(home);
}

std::pair<AssignmentRows, AssignmentRows> Dispatch::bring_back(const Experts::Gradients& gradients) {
  const auto& [of_inputs, of_weights] = gradients;
  const Tensor rows = room_.home_rows.resize(sent_.back(), of_inputs.cols, of_inputs.type);
  const Tensor weights = room_.home_weights.resize_packed(sent_.back(), of_weights.cols);
  exchange({{rows, of_inputs}, {weights, of_weights}}, true);
  return {by_assignment(rows), by_assignment(weights)};
}

}  // namespace shoal
