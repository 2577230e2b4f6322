#include "shoal/framework/reshard_rounds.h"

#include <algorithm>

#include "shoal/framework/shape.h"

namespace shoal {
namespace {

using Kind = ReshardStep::Kind;
using Message = ReshardRound::Message;
using Side = ReshardRound::Side;
using Shape = std::vector<Index>;

Side all_of_it(Shape shape, const std::vector<int>& peers) {
  Side side{std::move(shape)};
  for (const int peer : peers) {
    side.messages.push_back({peer});
  }
  return side;
}

Side a_shard_each(Shape shape, int dim, const std::vector<int>& peers) {
  Side side{std::move(shape), dim};
  for (Index i = 0; i < count_of(peers); ++i) {
    side.messages.push_back({peers[i], shard_extent(side.shape[dim], count_of(peers), i)});
  }
  return side;
}

// Shards of the first dim need no packing, so it is cut if they come out about even, and else the longest.
int dim_to_cut(const Shape& shape, Index parts) {
  const bool is_even = shape.front() % parts == 0 || shape.front() >= 8 * parts;
  return is_even ? 0 : static_cast<int>(std::ranges::max_element(shape) - shape.begin());
}

class RoundMaker {
 public:
  RoundMaker(std::span<const Index> shape, int rank) : shape_(shape), rank_(rank) {}

  void add(const ReshardStep& step) {
    if (!step.from.mesh().contains(rank_) && !step.to.mesh().contains(rank_)) {
      return;
    }
    switch (step.kind) {
      case Kind::move:
        move(step);
        break;
      case Kind::to_sub_mesh:
        narrow(step);
        break;
      case Kind::from_sub_mesh:
        widen(step);
        break;
      default:
        along_axis(step);
    }
  }

  std::vector<ReshardRound> finish() {
    for (ReshardRound& round : rounds_) {
      for (Side* side : {&round.sent, &round.received}) {
        std::erase_if(side->messages,
                      [side](const Message& message) { return side->elements(message) == 0; });
      }
    }
    return std::move(rounds_);
  }

 private:
  Shape piece(const Distribution& distribution) const { return distribution.local_shape(shape_, rank_); }

  void along_axis(const ReshardStep& step) {
    const std::vector<int> group = step.from.mesh().group(rank_, step.axis);
    if (group.size() == 1) {
      return;
    }
    const Index coordinate = step.from.mesh().coordinate(rank_)[step.axis];
    const Placement from = step.from.placements()[step.axis];
    const Placement to = step.to.placements()[step.axis];
    const Shape before = piece(step.from);
    const Shape after = piece(step.to);
    switch (step.kind) {
      case Kind::r_to_s: {
        const Message own{rank_, shard_extent(before[to.dim], count_of(group), coordinate)};
        rounds_.push_back({{before, to.dim, {own}}, all_of_it(after, {rank_})});
        break;
      }
      case Kind::s_to_r:
        rounds_.push_back({all_of_it(before, group), a_shard_each(after, from.dim, group)});
        break;
      case Kind::s_to_s:
        rounds_.push_back({a_shard_each(before, to.dim, group), a_shard_each(after, from.dim, group)});
        break;
      case Kind::p_to_s:
        rounds_.push_back({a_shard_each(before, to.dim, group), all_of_it(after, group), from.reduce_type});
        break;
      case Kind::p_to_r:
        all_reduce(before, group, coordinate, from.reduce_type);
        break;
      default:  // In r_to_p, the other reductions of copies give the value back.
        if (coordinate > 0 && (to.reduce_type == ReduceType::sum || to.reduce_type == ReduceType::product)) {
          rounds_.push_back({{before}, {after}, to.reduce_type});
        }
    }
  }

  // A reduce-scatter and an all-gather send the least. Two ranks send no more if they swap their terms.
  void all_reduce(const Shape& shape, const std::vector<int>& group, Index coordinate, ReduceType type) {
    if (group.size() == 2 || shape.empty()) {
      rounds_.push_back({all_of_it(shape, group), all_of_it(shape, group), type});
      return;
    }
    const int dim = dim_to_cut(shape, count_of(group));
    Shape share = shape;
    share[dim] = shard_extent(shape[dim], count_of(group), coordinate).size();
    rounds_.push_back({a_shard_each(shape, dim, group), all_of_it(share, group), type});
    rounds_.push_back({all_of_it(share, group), a_shard_each(shape, dim, group)});
  }

  void move(const ReshardStep& step) {
    const std::vector<int>& sources = step.from.mesh().process_ids();
    const std::vector<int>& targets = step.to.mesh().process_ids();
    std::vector<int> receivers;
    std::vector<int> senders;
    for (std::size_t position = 0; position < targets.size(); ++position) {
      const int source = sources[position % sources.size()];
      if (source == rank_) {
        receivers.push_back(targets[position]);
      }
      if (targets[position] == rank_) {
        senders.push_back(source);
      }
    }
    pass_pieces(step, receivers, senders);
  }

  void narrow(const ReshardStep& step) {
    const Placement from = step.from.placements()[step.axis];
    if (!from.is_partial()) {
      return;
    }
    const std::vector<int> group = step.from.mesh().group(rank_, step.axis);
    const int root = member_in(step.to.mesh(), step.from.mesh(), step.axis);
    pass_pieces(step, {root}, rank_ == root ? group : std::vector<int>());
    rounds_.back().reduction = from.reduce_type;
  }

  void widen(const ReshardStep& step) {
    const std::vector<int> group = step.to.mesh().group(rank_, step.axis);
    const int root = member_in(step.from.mesh(), step.to.mesh(), step.axis);
    pass_pieces(step, rank_ == root ? group : std::vector<int>(), {root});
  }

  // The rank that this one's group along an axis of `whole` has in a slice along that axis.
  int member_in(const ProcessMesh& slice, const ProcessMesh& whole, int axis) const {
    return whole.group(rank_, axis)[whole.coordinate(slice.process_ids().front())[axis]];
  }

  void pass_pieces(const ReshardStep& step, const std::vector<int>& receivers,
                   const std::vector<int>& senders) {
    rounds_.push_back({receivers.empty() ? Side{} : all_of_it(piece(step.from), receivers),
                       senders.empty() ? Side{} : all_of_it(piece(step.to), senders)});
  }

  std::span<const Index> shape_;
  int rank_;
  std::vector<ReshardRound> rounds_;
};

}  // namespace

Index Side::elements(const Message& message) const {
  const Index all = element_count(shape);
  return dim == kWhole || all == 0 ? all : all / shape[dim] * message.extent.size();
}

std::vector<ReshardRound> reshard_rounds(const ReshardPlan& plan, std::span<const Index> shape, int rank) {
  RoundMaker maker(shape, rank);
  for (const ReshardStep& step : plan.steps) {
    maker.add(step);
  }
  return maker.finish();
}

Index reshard_traffic(const ReshardPlan& plan, std::span<const Index> shape, int rank) {
  Index elements = 0;
  for (const ReshardRound& round : reshard_rounds(plan, shape, rank)) {
    for (const Message& message : round.sent.messages) {
      elements += message.peer == rank ? 0 : round.sent.elements(message);
    }
  }
  return elements;
}

}  // namespace shoal
