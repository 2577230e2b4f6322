#include "shoal/framework/reshard_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Kind = ReshardStep::Kind;
using Placements = std::vector<Placement>;

// A shard also changes if the axes below it leave it another piece to split.
bool stays(const Placements& from, const Placements& to, int axis) {
  if (from[axis] != to[axis]) {
    return false;
  }
  const int dim = from[axis].dim;
  for (int lower = 0; lower < axis; ++lower) {
    if (from[lower].is_shard(dim) != to[lower].is_shard(dim)) {
      return false;
    }
  }
  return true;
}

bool is_all_to_all(const Placements& from, const Placements& to, int axis) {
  return from[axis].is_shard() && to[axis].is_shard() && std::ranges::count(from, from[axis]) == 1 &&
         std::ranges::count(to, to[axis]) == 1;
}

// The axis of `whole` along which `part` is a slice, if there is one.
std::optional<int> slicing_axis(const ProcessMesh& whole, const ProcessMesh& part) {
  for (int axis = 0; axis < whole.ndim(); ++axis) {
    const std::vector<ProcessMesh> slices = whole.sub_meshes(axis);
    if (std::ranges::find(slices, part) != slices.end()) {
      return axis;
    }
  }
  return std::nullopt;
}

class Planner {
 public:
  explicit Planner(const Distribution& from) : plan_{from, from} {}

  void change_mesh(const ProcessMesh& target) {
    if (mesh() == target) {
      return;
    }
    if (mesh().shape() == target.shape()) {
      add(Kind::move, -1, target, placements());
    } else if (const std::optional<int> dropped = slicing_axis(mesh(), target)) {
      narrow(*dropped, target);
    } else if (const std::optional<int> added = slicing_axis(target, mesh())) {
      widen(*added, target);
    } else {
      change_placements(Placements(mesh().ndim()));
      add(Kind::move, -1, target, Placements(target.ndim()));
    }
  }

  void change_placements(const Placements& target) {
    const Placements source = placements();
    std::vector<int> axes;
    for (int axis = 0; axis < mesh().ndim(); ++axis) {
      if (!stays(source, target, axis)) {
        axes.push_back(axis);
      }
    }
    if (axes.size() == 1 && is_all_to_all(source, target, axes.front())) {
      place(Kind::s_to_s, axes.front(), target[axes.front()]);
      return;
    }
    for (const int axis : axes) {
      if (source[axis].is_partial() && !target[axis].is_shard()) {
        place(Kind::p_to_r, axis, Placement::replicate());
      }
    }
    // Nested splits are undone from the inside, and made from the outside.
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      if (source[*axis].is_shard()) {
        place(Kind::s_to_r, *axis, Placement::replicate());
      }
    }
    for (const int axis : axes) {
      if (target[axis].is_shard()) {
        place(source[axis].is_partial() ? Kind::p_to_s : Kind::r_to_s, axis, target[axis]);
      }
    }
    for (const int axis : axes) {
      if (target[axis].is_partial()) {
        place(Kind::r_to_p, axis, target[axis]);
      }
    }
  }

  ReshardPlan finish() { return std::move(plan_); }

 private:
  const ProcessMesh& mesh() const { return plan_.to.mesh(); }
  Placements placements() const { return plan_.to.placements(); }

  void add(Kind kind, int axis, const ProcessMesh& target, Placements placements) {
    plan_.steps.push_back({kind, axis, plan_.to, {target, std::move(placements), plan_.to.tensor_rank()}});
    plan_.to = plan_.steps.back().to;
  }

  void place(Kind kind, int axis, Placement placement) {
    Placements next = placements();
    next[axis] = placement;
    add(kind, axis, mesh(), next);
  }

  void narrow(int axis, const ProcessMesh& slice) {
    Placements next = placements();
    if (next[axis].is_shard()) {
      next[axis] = Placement::replicate();
      change_placements(next);
    }
    next.erase(next.begin() + axis);
    next.resize(slice.ndim());  // A slice keeps its mesh's only axis.
    add(Kind::to_sub_mesh, axis, slice, next);
  }

  void widen(int axis, const ProcessMesh& whole) {
    // The slice of a lone axis is one rank, which holds everything however it is placed.
    Placements next = whole.ndim() == 1 ? Placements() : placements();
    next.insert(next.begin() + axis, Placement::replicate());
    add(Kind::from_sub_mesh, axis, whole, next);
  }

  ReshardPlan plan_;  // Its `to` is where the steps so far end.
};

}  // namespace

std::string ReshardStep::to_string() const {
  constexpr std::array kNames{"r_to_s", "s_to_r", "s_to_s",      "p_to_r",       "p_to_s",
                              "r_to_p", "move",   "to_sub_mesh", "from_sub_mesh"};
  const char* name = kNames.at(static_cast<std::size_t>(kind));
  const ProcessMesh& mesh = kind == Kind::from_sub_mesh ? to.mesh() : from.mesh();
  return kind == Kind::move ? name : fmt::format("{}({})", name, mesh.dim_names()[axis]);
}

std::string ReshardPlan::to_string() const {
  std::vector<std::string> words;
  words.reserve(steps.size() + 1);
  for (const ReshardStep& step : steps) {
    words.push_back(step.to_string());
  }
  if (divisor != 1) {
    words.push_back(fmt::format("divide({})", divisor));
  }
  return fmt::format("{}", fmt::join(words, ", "));
}

ReshardPlan plan_reshard(const Distribution& from, const Distribution& to) {
  require(from.tensor_rank() == to.tensor_rank(), "a reshard cannot turn {} dims into {}", from.tensor_rank(),
          to.tensor_rank());
  Planner planner(from);
  planner.change_mesh(to.mesh());
  planner.change_placements(to.placements());
  return planner.finish();
}

ReshardPlan plan_along_axis(Index ranks, Placement from, Placement to) {
  std::vector<int> ids(ranks);
  std::iota(ids.begin(), ids.end(), 0);
  const ProcessMesh mesh({ranks}, std::move(ids), {"tensor"});
  return plan_reshard({mesh, {from}, 2}, {mesh, {to}, 2});
}

ReshardPlan plan_reshard_backward(const Distribution& source, const Distribution& gradient) {
  Placements whole = source.placements();
  Placements shared = source.placements();
  Index divisor = 1;
  for (const auto& [axis, type] : source.partial_status()) {
    require(type == ReduceType::sum || type == ReduceType::avg, "a reshard from {} has no backward",
            source.placements()[axis].to_string());
    const bool is_average = type == ReduceType::avg;
    whole[axis] = Placement::replicate();
    shared[axis] = is_average ? Placement::partial() : Placement::replicate();
    divisor *= is_average ? source.mesh().shape()[axis] : 1;
  }
  ReshardPlan plan = plan_reshard(gradient, {source.mesh(), whole, source.tensor_rank()});
  plan.to = {source.mesh(), shared, source.tensor_rank()};
  plan.divisor = divisor;
  return plan;
}

}  // namespace shoal
