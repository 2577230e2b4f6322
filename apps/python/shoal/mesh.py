"""Meshes of ranks, how tensors and operations lie on them, and reshards. See docs/python-mesh.md."""

from shoal._distributed_array import DistributedArray, distribute, gather, reshard, reshard_backward
from shoal._distribution import DistributedType, Distribution
from shoal._grouping import group_by_size
from shoal._mesh_graphs import DenseGraph, DistributedGraph, Node, Value, dist_to_dense, distributed_graph
from shoal._operation_distribution import OperationDistribution
from shoal._placements import Partial, Placement, ReduceType, Replicate, Shard
from shoal._process_mesh import ProcessMesh

__all__ = [
    "DenseGraph",
    "DistributedArray",
    "DistributedGraph",
    "DistributedType",
    "Distribution",
    "Node",
    "OperationDistribution",
    "Partial",
    "Placement",
    "ProcessMesh",
    "ReduceType",
    "Replicate",
    "Shard",
    "Value",
    "dist_to_dense",
    "distribute",
    "distributed_graph",
    "gather",
    "group_by_size",
    "reshard",
    "reshard_backward",
]
