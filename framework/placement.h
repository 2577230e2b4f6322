// How a tensor lies on a mesh. An "axis" is a dimension of the mesh, and a "dim" one of the tensor.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "shoal/framework/extent.h"
#include "shoal/framework/mesh.h"

namespace shoal {

enum class ReduceType : std::uint8_t { sum, max, min, product, avg, any, all };

// What the ranks along one axis hold: the same values, consecutive pieces of one dim, or terms that are yet
// to be reduced.
struct Placement {
  enum class Kind : std::uint8_t { replicate, shard, partial };

  Kind kind = Kind::replicate;
  int dim = -1;                              // Of a shard.
  ReduceType reduce_type = ReduceType::sum;  // Of a partial.

  static constexpr Placement replicate() { return {}; }
  static constexpr Placement shard(int dim) { return {Kind::shard, dim}; }
  static constexpr Placement partial(ReduceType type = ReduceType::sum) { return {Kind::partial, -1, type}; }

  constexpr bool is_replicate() const { return kind == Kind::replicate; }
  constexpr bool is_shard() const { return kind == Kind::shard; }
  constexpr bool is_shard(int of_dim) const { return is_shard() && dim == of_dim; }
  constexpr bool is_partial() const { return kind == Kind::partial; }

  bool operator==(const Placement&) const = default;
  std::string to_string() const;
};

// Piece `coordinate` of `n` indices cut into `parts`. Each takes ceil(n / parts) while they last, so the last
// pieces may be short or empty: 5 over 4 gives 2, 2, 1, 0.
Extent shard_extent(Index n, Index parts, Index coordinate);

// A placement for each axis of a mesh. Several axes may split one dim, the lowest first. All partial axes
// have one reduce type. Bad arguments are refused with an InputError.
class Distribution {
 public:
  using PartialStatus = std::map<int, ReduceType>;  // By axis.

  Distribution(ProcessMesh mesh, std::vector<Placement> placements, int tensor_rank);
  static Distribution replicated(ProcessMesh mesh, int tensor_rank);
  // `dims_mapping` has an entry for each dim: the axis that splits it, or -1.
  static Distribution from_dims_mapping(ProcessMesh mesh, const std::vector<int>& dims_mapping,
                                        const PartialStatus& partial_status = {});

  const ProcessMesh& mesh() const { return mesh_; }
  const std::vector<Placement>& placements() const { return placements_; }
  int tensor_rank() const { return tensor_rank_; }

  // Shows the lowest axis where several split a dim.
  std::vector<int> dims_mapping() const;
  PartialStatus partial_status() const;
  std::vector<int> partial_dims() const;  // The partial axes, in order.

  // The block of the whole tensor that `rank` holds, dim by dim.
  std::vector<Extent> local_extents(std::span<const Index> global_shape, int rank) const;
  std::vector<Index> local_shape(std::span<const Index> global_shape, int rank) const;

  // Compares meshes and placements.
  bool operator==(const Distribution& other) const;

  std::string to_string() const;

 private:
  ProcessMesh mesh_;
  std::vector<Placement> placements_;
  int tensor_rank_;
};

}  // namespace shoal
