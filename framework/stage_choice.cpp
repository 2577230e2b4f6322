#include "shoal/framework/stage_choice.h"

#include <algorithm>
#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/framework/pipeline_schedule.h"

namespace shoal {
namespace {

// What reading or writing a number costs, in products.
constexpr double kElementCost = 16;
// How much dearer a segment may get, if less then crosses the cuts.
constexpr double kSlack = 1.15;

class Chooser {
 public:
  Chooser(const GraphData& graph, const std::array<Index, kViews>& tokens)
      : graph_(graph), tokens_(tokens), crossing_(graph.nodes.size() + 1) {
    const std::vector<int> last_reader = graph.last_readers();
    for (int index = 0; index < count_of(graph.nodes); ++index) {
      const NodeInfo& node = graph.nodes[index];
      costs_.push_back(cost_of(node));
      if (node.output.exists()) {
        crossing_[index + 1] += elements_of(node.output);
        crossing_[last_reader[node.output.index] + 1] -= elements_of(node.output);
      }
      if (index > 0 && graph.nodes[index - 1].output.exists()) {
        places_.push_back(index);
      }
    }
    std::partial_sum(crossing_.begin(), crossing_.end(), crossing_.begin());
  }

  // The nodes that a later segment can begin with.
  const std::vector<Index>& places() const { return places_; }

  // The narrowest cuts that leave the segments about as even as any do.
  std::vector<Index> choose(Index segments) const {
    std::vector<double> limits;
    std::ranges::transform(places_, std::back_inserter(limits),
                           [&](Index place) { return crossing_[place]; });
    std::ranges::sort(limits);
    limits.erase(limits.begin(), limits.begin() + segments - 2);
    const double best = cut(segments, limits.back()).dearest;
    const auto enough = std::ranges::partition_point(
        limits, [&](double limit) { return cut(segments, limit).dearest > kSlack * best; });
    return cut(segments, *enough).starts;
  }

 private:
  struct Choice {
    std::vector<Index> starts;
    double dearest = 0;
  };

  Index tokens_of(RowSpace space) const { return tokens_[static_cast<std::size_t>(space.view)]; }

  double elements_of(Value value) const {
    const ValueInfo& info = graph_.values[value.index];
    return info.is_matrix() ? static_cast<double>(tokens_of(info.space) * info.width) : 0;
  }

  double cost_of(const NodeInfo& node) const {
    double elements = node.output.exists() ? elements_of(node.output) : 0;
    for (const Value input : node.inputs) {
      elements += elements_of(input);
    }
    // The tables' work is no stage's, and a join mostly finds its inputs in place.
    if (node.joins_inputs || (node.output.exists() && graph_.values[node.output.index].looked_up)) {
      return 0;
    }
    return node.cost.of(tokens_of(node.space)) + kElementCost * elements;
  }

  Choice cut(Index segments, double limit) const {
    std::vector<Index> starts{0};
    std::ranges::copy_if(places_, std::back_inserter(starts),
                         [&](Index place) { return crossing_[place] <= limit; });
    std::vector<double> costs;
    for (std::size_t run = 0; run < starts.size(); ++run) {
      const Index end = run + 1 < starts.size() ? starts[run + 1] : count_of(costs_);
      costs.push_back(std::reduce(costs_.begin() + starts[run], costs_.begin() + end));
    }
    Choice choice;
    for (const Extent runs : cut_into_segments(costs, segments)) {
      choice.starts.push_back(starts[runs.begin]);
      choice.dearest =
          std::max(choice.dearest, std::reduce(costs.begin() + runs.begin, costs.begin() + runs.end));
    }
    return choice;
  }

  const GraphData& graph_;
  std::array<Index, kViews> tokens_;
  std::vector<double> costs_;     // By node.
  std::vector<double> crossing_;  // The numbers of a sample that would cross a cut before each node.
  std::vector<Index> places_;
};

std::vector<Index> named_cuts(const GraphData& graph, const MeshKeys::Names& names,
                              const std::vector<Index>& places) {
  std::vector<std::string> known;
  std::ranges::transform(graph.nodes, std::back_inserter(known), &NodeInfo::name);
  std::vector<Index> starts{0};
  for (const std::string& name : names.all) {
    const auto node = std::ranges::find_if(known, [&](const auto& other) { return is_under(other, name); });
    require(node != known.end(), "{}: no layer is named '{}'{}", names.where, name, suggest(name, known));
    const Index start = node - known.begin();
    require(start > starts.back(), "{}: '{}' does not come after '{}', which begins the segment before",
            names.where, name, known[starts.back()]);
    require(std::ranges::binary_search(places, start),
            "{}: '{}' follows another loss, and all losses are in the last segment", names.where, name);
    starts.push_back(start);
  }
  return starts;
}

}  // namespace

std::vector<Index> choose_cuts(const GraphData& graph, const MeshKeys& keys,
                               const std::array<Index, kViews>& tokens) {
  const Index segments = keys.pipeline * keys.chunks;
  const Chooser chooser(graph, tokens);
  if (!keys.cuts.all.empty()) {
    require(count_of(keys.cuts.all) == segments - 1,
            "{}: {} stages of {} chunks need {} names, one for each segment but the first; found {}",
            keys.cuts.where, keys.pipeline, keys.chunks, segments - 1, keys.cuts.all.size());
    return named_cuts(graph, keys.cuts, chooser.places());
  }
  require(count_of(chooser.places()) + 1 >= segments,
          "mesh.pipeline x mesh.chunks is {}, but this model can be cut into at most {} segments", segments,
          chooser.places().size() + 1);
  return chooser.choose(segments);
}

}  // namespace shoal
