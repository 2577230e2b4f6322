#include "shoal/framework/propagation.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Linearity = Signature::Linearity;
using Placements = std::vector<Placement>;

constexpr char kNoLabel = '\0';

void require_distinct(const std::vector<std::string>& tensors) {
  for (const std::string& labels : tensors) {
    for (const char label : labels) {
      require(label == Signature::kBroadcast || std::ranges::count(labels, label) == 1,
              "the labels '{}' name two dims alike", labels);
    }
  }
}

void check(const Signature& signature, std::span<const Distribution> operands) {
  require_distinct(signature.operands);
  require_distinct(signature.results);
  require(signature.addends.empty() || signature.results.size() == 1, "addends need a single result");
  require(signature.reduction != ReduceType::avg,
          "the mean of uneven shards is not the average of theirs; sum them, and divide by the whole count");
  require(!operands.empty() && operands.size() == signature.operands.size(),
          "an operation of {} operands cannot take {}", signature.operands.size(), operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    require(operands[i].tensor_rank() == count_of(signature.operands[i]),
            "operand {} has {} dims, but the labels '{}'", i, operands[i].tensor_rank(),
            signature.operands[i]);
    require(operands[i].mesh() == operands.front().mesh(),
            "operands 0 and {} lie on different meshes; reshard one of them", i);
  }
}

std::vector<int> axes_that_split(const Distribution& operand, int dim) {
  std::vector<int> axes;
  for (int axis = 0; axis < operand.mesh().ndim(); ++axis) {
    if (operand.placements()[axis].is_shard(dim)) {
      axes.push_back(axis);
    }
  }
  return axes;
}

// For each axis, the label that it splits.
std::string split_labels(const Signature& signature, std::span<const Distribution> operands) {
  std::string label_of_axis(operands.front().mesh().ndim(), kNoLabel);
  std::map<char, std::vector<int>> seen;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (int dim = 0; dim < operands[i].tensor_rank(); ++dim) {
      const char label = signature.operands[i][dim];
      const std::vector<int> axes = axes_that_split(operands[i], dim);
      if (axes.empty() || label == Signature::kBroadcast ||
          signature.whole.find(label) != std::string::npos) {
        continue;
      }
      const std::vector<int>& earlier = seen.try_emplace(label, axes).first->second;
      require(
          earlier == axes,
          "operand {} splits '{}' along the axes [{}], and an earlier one along [{}]; reshard one of them", i,
          label, fmt::join(axes, ","), fmt::join(earlier, ","));
      if (std::ranges::all_of(axes, [&](int axis) { return label_of_axis[axis] == kNoLabel; })) {
        std::ranges::for_each(axes, [&](int axis) { label_of_axis[axis] = label; });
      }
    }
  }
  return label_of_axis;
}

// The partial placement that an axis which splits nothing passes on, or else replicate.
Placement passed_on(Linearity linearity, std::span<const Distribution> operands, int axis) {
  Placements partials;
  for (const Distribution& operand : operands) {
    if (operand.placements()[axis].is_partial()) {
      partials.push_back(operand.placements()[axis]);
    }
  }
  if (partials.empty()) {
    return Placement::replicate();
  }
  const Placement partial = partials.front();
  const bool is_linear = partial.reduce_type == ReduceType::sum || partial.reduce_type == ReduceType::avg;
  bool passes = false;
  if (linearity == Linearity::in_all) {
    passes = std::ranges::count(partials, partial) == count_of(operands);
  } else if (linearity != Linearity::none && partials.size() == 1) {
    passes = linearity == Linearity::in_each || operands.front().placements()[axis].is_partial();
  }
  return is_linear && passes ? partial : Placement::replicate();
}

// What the ranks along one axis do: split a label, each take a term, or all do the same.
struct AxisUse {
  char label = kNoLabel;
  Placement passed;

  Placement of_operand(const std::string& labels, Placement given) const {
    const std::size_t dim = labels.find(label);
    if (dim != std::string::npos) {
      return Placement::shard(static_cast<int>(dim));
    }
    return given == passed ? passed : Placement::replicate();
  }

  Placement of_result(const std::string& labels, ReduceType reduction) const {
    if (label == kNoLabel) {
      return passed;
    }
    const std::size_t dim = labels.find(label);
    return dim == std::string::npos ? Placement::partial(reduction) : Placement::shard(static_cast<int>(dim));
  }

  Placement of_gradient(Placement operand) const {
    if (operand.is_shard()) {
      return operand;
    }
    const bool ranks_differ = label != kNoLabel || passed.is_partial();
    const bool is_term = operand.is_partial() ? operand.reduce_type == ReduceType::avg : ranks_differ;
    return is_term ? Placement::partial() : Placement::replicate();
  }
};

std::vector<AxisUse> uses_of_axes(const Signature& signature, std::span<const Distribution> operands) {
  std::vector<AxisUse> uses;
  Placement first_passed;  // A tensor is partial in one way only.
  for (const char label : split_labels(signature, operands)) {
    const auto axis = static_cast<int>(uses.size());
    const Placement passed = label == kNoLabel ? passed_on(signature.linearity, operands, axis) : Placement{};
    first_passed = first_passed.is_partial() ? first_passed : passed;
    uses.push_back({label, passed == first_passed ? passed : Placement::replicate()});
  }
  return uses;
}

}  // namespace

Propagation propagate(const Signature& signature, std::span<const Distribution> operands) {
  check(signature, operands);
  const ProcessMesh& mesh = operands.front().mesh();
  const std::vector<AxisUse> uses = uses_of_axes(signature, operands);

  std::vector<OperationDistribution::Entry> needed;
  std::vector<Distribution> gradients;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Placements operand;
    Placements gradient;
    for (std::size_t axis = 0; axis < uses.size(); ++axis) {
      operand.push_back(uses[axis].of_operand(signature.operands[i], operands[i].placements()[axis]));
      const bool is_added_once =
          std::ranges::count(signature.addends, static_cast<int>(i)) > 0 &&
          uses[axis].of_result(signature.results.front(), signature.reduction).is_partial();
      gradient.push_back(is_added_once ? operand.back() : uses[axis].of_gradient(operand.back()));
    }
    needed.emplace_back(Distribution(mesh, operand, operands[i].tensor_rank()));
    gradients.emplace_back(mesh, gradient, operands[i].tensor_rank());
  }

  std::vector<OperationDistribution::Entry> results;
  for (const std::string& labels : signature.results) {
    Placements result;
    for (const AxisUse& use : uses) {
      result.push_back(use.of_result(labels, signature.reduction));
    }
    results.emplace_back(Distribution(mesh, result, static_cast<int>(labels.size())));
  }
  return {{mesh, std::move(needed), std::move(results)}, std::move(gradients)};
}

}  // namespace shoal
