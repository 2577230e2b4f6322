#include "mesh.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "shoal/comm/group_by_size.h"
#include "shoal/framework/operation_distribution.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;

void bind_process_mesh(nb::module_& module) {
  nb::class_<ProcessMesh>(module, "ProcessMesh")
      .def(nb::init<std::vector<Index>, std::vector<int>, std::vector<std::string>>())
      .def_prop_ro("shape", &ProcessMesh::shape)
      .def_prop_ro("process_ids", &ProcessMesh::process_ids)
      .def_prop_ro("dim_names", &ProcessMesh::dim_names)
      .def("axis", &ProcessMesh::axis)
      .def("contains", &ProcessMesh::contains)
      .def("coordinate", &ProcessMesh::coordinate)
      .def("group", &ProcessMesh::group)
      .def("sub_meshes", &ProcessMesh::sub_meshes)
      .def("__str__", &ProcessMesh::to_string);
}

void bind_placement(nb::module_& module) {
  nb::class_<Placement>(module, "Placement")
      .def_static("replicate", &Placement::replicate)
      .def_static("shard", &Placement::shard)
      .def_static("partial", [](int type) { return Placement::partial(static_cast<ReduceType>(type)); })
      .def_prop_ro("is_shard", [](const Placement& placement) { return placement.is_shard(); })
      .def_prop_ro("is_partial", &Placement::is_partial)
      .def_ro("dim", &Placement::dim)
      .def_prop_ro("reduce_type",
                   [](const Placement& placement) { return static_cast<int>(placement.reduce_type); });
}

Distribution from_dims_mapping(const ProcessMesh& mesh, const std::vector<int>& dims_mapping,
                               const std::map<int, int>& reduce_types) {
  Distribution::PartialStatus partial_status;
  for (const auto& [axis, type] : reduce_types) {
    partial_status.emplace(axis, static_cast<ReduceType>(type));
  }
  return Distribution::from_dims_mapping(mesh, dims_mapping, partial_status);
}

std::vector<std::pair<Index, Index>> local_extents(const Distribution& distribution,
                                                   const std::vector<Index>& shape, int rank) {
  std::vector<std::pair<Index, Index>> extents;
  for (const Extent& extent : distribution.local_extents(shape, rank)) {
    extents.emplace_back(extent.begin, extent.end);
  }
  return extents;
}

void bind_distributions(nb::module_& module) {
  nb::class_<Distribution>(module, "Distribution")
      .def(nb::init<ProcessMesh, std::vector<Placement>, int>())
      .def_static("from_dims_mapping", &from_dims_mapping)
      .def_prop_ro("mesh", &Distribution::mesh, nb::rv_policy::copy)
      .def_prop_ro("placements", &Distribution::placements, nb::rv_policy::copy)
      .def_prop_ro("tensor_rank", &Distribution::tensor_rank)
      .def_prop_ro("dims_mapping", &Distribution::dims_mapping)
      .def("local_extents", &local_extents)
      .def("__str__", &Distribution::to_string);

  using Entries = std::vector<OperationDistribution::Entry>;
  nb::class_<OperationDistribution>(module, "OperationDistribution")
      .def(nb::init<ProcessMesh, Entries, Entries, int>())
      .def_prop_ro("mesh", &OperationDistribution::mesh, nb::rv_policy::copy)
      .def_prop_ro("operands", &OperationDistribution::operands, nb::rv_policy::copy)
      .def_prop_ro("results", &OperationDistribution::results, nb::rv_policy::copy)
      .def_prop_ro("chunk_id", &OperationDistribution::chunk_id)
      .def("__str__", &OperationDistribution::to_string);
}

// Of values of one type.
std::vector<std::vector<Index>> group_bytes(const std::vector<Index>& sizes,
                                            const std::vector<Index>& limits) {
  std::vector<SizedValue> values;
  values.reserve(sizes.size());
  for (const Index bytes : sizes) {
    values.push_back({bytes, DType::u8});
  }
  return group_by_size(values, limits);
}

}  // namespace

void bind_mesh(nb::module_& module) {
  bind_process_mesh(module);
  bind_placement(module);
  bind_distributions(module);
  module.def("group_bytes", &group_bytes);
  bind_reshard(module);
  bind_graphs(module);
}

}  // namespace shoal::python
