#include "shoal/framework/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

std::string_view name_of(ReduceType type) {
  constexpr std::array kNames = {"SUM", "MAX", "MIN", "PRODUCT", "AVG", "ANY", "ALL"};
  return kNames.at(static_cast<std::size_t>(type));
}

}  // namespace

std::string Placement::to_string() const {
  switch (kind) {
    case Kind::shard:
      return fmt::format("Shard(dim={})", dim);
    case Kind::partial:
      return fmt::format("Partial(reduce_type={})", name_of(reduce_type));
    default:
      return "Replicate()";
  }
}

Extent shard_extent(Index n, Index parts, Index coordinate) {
  require(n >= 0 && coordinate >= 0 && coordinate < parts, "an extent of {} has no piece {} of {}", n,
          coordinate, parts);
  const Index most = ceil_div(n, parts);
  return {std::min(coordinate * most, n), std::min((coordinate + 1) * most, n)};
}

Distribution::Distribution(ProcessMesh mesh, std::vector<Placement> placements, int tensor_rank)
    : mesh_(std::move(mesh)), placements_(std::move(placements)), tensor_rank_(tensor_rank) {
  require(tensor_rank_ >= 0, "a tensor cannot have {} dims", tensor_rank_);
  require(count_of(placements_) == mesh_.ndim(), "a mesh of {} axes cannot take {} placements", mesh_.ndim(),
          placements_.size());
  for (const Placement& placement : placements_) {
    require(!placement.is_shard() || (placement.dim >= 0 && placement.dim < tensor_rank_),
            "a tensor of {} dims has no dim {} to split", tensor_rank_, placement.dim);
  }
  const PartialStatus partials = partial_status();
  for (const auto& [axis, type] : partials) {
    const ReduceType first = partials.begin()->second;
    require(type == first, "a tensor cannot be partial by both {} and {}", name_of(first), name_of(type));
  }
}

Distribution Distribution::replicated(ProcessMesh mesh, int tensor_rank) {
  std::vector<Placement> placements(mesh.ndim());
  return {std::move(mesh), std::move(placements), tensor_rank};
}

Distribution Distribution::from_dims_mapping(ProcessMesh mesh, const std::vector<int>& dims_mapping,
                                             const PartialStatus& partial_status) {
  std::vector<Placement> placements(mesh.ndim());
  const auto place = [&](int axis, Placement placement) {
    require(axis >= 0 && axis < mesh.ndim(), "a mesh of {} axes has no axis {}", mesh.ndim(), axis);
    require(placements[axis].is_replicate(), "axis {} cannot be both {} and {}", axis,
            placements[axis].to_string(), placement.to_string());
    placements[axis] = placement;
  };
  for (const auto& [axis, type] : partial_status) {
    place(axis, Placement::partial(type));
  }
  const auto tensor_rank = static_cast<int>(dims_mapping.size());
  for (int dim = 0; dim < tensor_rank; ++dim) {
    if (dims_mapping[dim] != -1) {
      place(dims_mapping[dim], Placement::shard(dim));
    }
  }
  return {std::move(mesh), std::move(placements), tensor_rank};
}

std::vector<int> Distribution::dims_mapping() const {
  std::vector<int> mapping(tensor_rank_, -1);
  for (int axis = mesh_.ndim() - 1; axis >= 0; --axis) {
    if (placements_[axis].is_shard()) {
      mapping[placements_[axis].dim] = axis;
    }
  }
  return mapping;
}

Distribution::PartialStatus Distribution::partial_status() const {
  PartialStatus status;
  for (int axis = 0; axis < mesh_.ndim(); ++axis) {
    if (placements_[axis].is_partial()) {
      status.emplace(axis, placements_[axis].reduce_type);
    }
  }
  return status;
}

std::vector<int> Distribution::partial_dims() const {
  std::vector<int> axes;
  for (const auto& [axis, type] : partial_status()) {
    axes.push_back(axis);
  }
  return axes;
}

std::vector<Extent> Distribution::local_extents(std::span<const Index> global_shape, int rank) const {
  require(count_of(global_shape) == tensor_rank_, "a distribution of {} dims does not fit the shape [{}]",
          tensor_rank_, fmt::join(global_shape, ","));
  std::vector<Extent> extents;
  for (const Index n : global_shape) {
    require(n >= 0, "the shape [{}] has an unknown extent", fmt::join(global_shape, ","));
    extents.push_back({0, n});
  }
  const std::vector<Index> coordinate = mesh_.coordinate(rank);
  for (int axis = 0; axis < mesh_.ndim(); ++axis) {
    if (placements_[axis].is_shard()) {
      Extent& held = extents[placements_[axis].dim];
      const Extent piece = shard_extent(held.size(), mesh_.shape()[axis], coordinate[axis]);
      held = {held.begin + piece.begin, held.begin + piece.end};
    }
  }
  return extents;
}

std::vector<Index> Distribution::local_shape(std::span<const Index> global_shape, int rank) const {
  std::vector<Index> shape;
  for (const Extent& extent : local_extents(global_shape, rank)) {
    shape.push_back(extent.size());
  }
  return shape;
}

bool Distribution::operator==(const Distribution& other) const {
  return mesh_ == other.mesh_ && placements_ == other.placements_;
}

std::string Distribution::to_string() const {
  std::string text =
      fmt::format("mesh_shape:[{}],process_ids:[{}],dims_mappings:[{}]", fmt::join(mesh_.shape(), ","),
                  fmt::join(mesh_.process_ids(), ","), fmt::join(dims_mapping(), ","));
  std::string_view separator = ", ";
  for (const auto& [axis, type] : partial_status()) {
    text += fmt::format("{}partial({},{})", separator, axis, name_of(type));
    separator = ",";
  }
  std::vector<std::string> placements;
  placements.reserve(placements_.size());
  for (const Placement& placement : placements_) {
    placements.push_back(placement.to_string());
  }
  return fmt::format("{}, placements:[{}]", text, fmt::join(placements, ", "));
}

}  // namespace shoal
