#include "shoal/framework/mesh.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/framework/shape.h"
#include "shoal/framework/suggest.h"

namespace shoal {
namespace {

template <class T>
std::optional<T> find_repeated(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  const auto repeated = std::adjacent_find(values.begin(), values.end());
  return repeated == values.end() ? std::nullopt : std::optional<T>(*repeated);
}

}  // namespace

ProcessMesh::ProcessMesh(std::vector<Index> shape, std::vector<int> process_ids,
                         std::vector<std::string> dim_names)
    : shape_(std::move(shape)), process_ids_(std::move(process_ids)), dim_names_(std::move(dim_names)) {
  require(!shape_.empty(), "a mesh needs at least one axis");
  require(dim_names_.size() == shape_.size(), "a mesh of {} axes cannot have {} names", shape_.size(),
          dim_names_.size());
  // Dividing the count cannot overflow, as multiplying the extents could.
  Index unplaced = count_of(process_ids_);
  for (const Index extent : shape_) {
    require(extent >= 1, "a mesh's extents must be at least 1, found {}", extent);
    unplaced = unplaced % extent == 0 ? unplaced / extent : 0;
  }
  require(unplaced == 1, "a mesh of shape [{}] cannot hold {} ranks", fmt::join(shape_, ","), size());
  for (const int rank : process_ids_) {
    require(rank >= 0, "a mesh's ranks must be at least 0, found {}", rank);
  }
  if (const std::optional<int> rank = find_repeated(process_ids_)) {
    refuse("rank {} is in the mesh twice", *rank);
  }
  if (const std::optional<std::string> name = find_repeated(dim_names_)) {
    refuse("two axes of the mesh are named '{}'", printable(*name));
  }
}

int ProcessMesh::axis(std::string_view name) const {
  const auto found = std::find(dim_names_.begin(), dim_names_.end(), name);
  if (found == dim_names_.end()) {
    refuse("the mesh has no axis '{}'{}", printable(name), suggest(name, dim_names_));
  }
  return static_cast<int>(found - dim_names_.begin());
}

bool ProcessMesh::contains(int rank) const {
  return std::find(process_ids_.begin(), process_ids_.end(), rank) != process_ids_.end();
}

std::vector<Index> ProcessMesh::coordinate(int rank) const {
  std::vector<Index> result(shape_.size());
  Index rest = position(rank);
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    result[axis] = rest % shape_[axis];
    rest /= shape_[axis];
  }
  return result;
}

std::vector<int> ProcessMesh::group(int rank, int axis) const {
  const Index step = stride(axis);
  const Index first = position(rank) - coordinate(rank)[axis] * step;
  std::vector<int> ranks;
  for (Index along = 0; along < shape_[axis]; ++along) {
    ranks.push_back(process_ids_[first + along * step]);
  }
  return ranks;
}

std::vector<ProcessMesh> ProcessMesh::sub_meshes(int axis) const {
  const Index step = stride(axis);
  std::vector<std::vector<int>> slices(shape_[axis]);
  for (Index at = 0; at < size(); ++at) {
    slices[at / step % shape_[axis]].push_back(process_ids_[at]);
  }

  std::vector<Index> shape = shape_;
  std::vector<std::string> names = dim_names_;
  if (ndim() == 1) {
    shape = {1};
  } else {
    shape.erase(shape.begin() + axis);
    names.erase(names.begin() + axis);
  }

  std::vector<ProcessMesh> meshes;
  meshes.reserve(slices.size());
  for (std::vector<int>& ranks : slices) {
    meshes.emplace_back(shape, std::move(ranks), names);
  }
  return meshes;
}

bool ProcessMesh::operator==(const ProcessMesh& other) const {
  return shape_ == other.shape_ && process_ids_ == other.process_ids_;
}

std::string ProcessMesh::to_string() const {
  return fmt::format("{{shape: [{}], process_ids: [{}], dim_names: [{}]}}", fmt::join(shape_, ","),
                     fmt::join(process_ids_, ","), fmt::join(dim_names_, ","));
}

Index ProcessMesh::position(int rank) const {
  const auto found = std::find(process_ids_.begin(), process_ids_.end(), rank);
  require(found != process_ids_.end(), "rank {} is not in the mesh", rank);
  return found - process_ids_.begin();
}

Index ProcessMesh::stride(int axis) const {
  require(axis >= 0 && axis < ndim(), "a mesh of {} axes has no axis {}", ndim(), axis);
  return element_count(std::span(shape_).subspan(axis + 1));
}

}  // namespace shoal
