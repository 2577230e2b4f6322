"""A job's graph on a mesh, and the graph that each rank runs."""

from dataclasses import dataclass, field
from typing import Any, Literal

from shoal import _checking as check
from shoal._distribution import Distribution
from shoal._job import Job, PathName, as_job
from shoal._loading import native
from shoal._operation_distribution import OperationDistribution
from shoal._process_mesh import ProcessMesh

_MOST_RANKS = 65536


@dataclass(frozen=True)
class Value:
    """A matrix, a field of the batch, or a parameter."""

    id: int
    """The same in a distributed graph and in its dense ones. Names may repeat."""
    name: str
    shape: tuple[int | None, ...]
    """Global in a distributed graph, and local in a dense one. None depends on the batch."""
    dtype: str
    distribution: Distribution | None
    """None in a dense graph."""


@dataclass(frozen=True)
class Node:
    """An operation. A reshard of a distributed graph is a collective of a dense one."""

    name: str
    kind: Literal["layer", "reshard", "collective", "send", "receive"]
    inputs: tuple[Value, ...]
    output: Value | None
    parameters: tuple[Value, ...]
    chunk: int
    """Which of its stage's segments it is in."""
    distribution: OperationDistribution | None
    """None in a dense graph. Its operands are the parameters, the inputs, and perhaps a lookup's ids."""
    steps: tuple[str, ...]
    """Of a reshard or a collective, such as "p_to_r(tensor)"."""
    gradient_steps: tuple[str, ...]
    """The same for its backward pass."""


@dataclass(frozen=True)
class DistributedGraph:
    """The nodes of all ranks. Each comes after those that it reads."""

    process_mesh: ProcessMesh
    nodes: tuple[Node, ...]
    warnings: tuple[str, ...]
    _native: Any = field(repr=False, compare=False)


@dataclass(frozen=True)
class DenseGraph:
    """The nodes of one rank."""

    rank: int
    nodes: tuple[Node, ...]


def _value(described: Any) -> Value:
    number, name, shape, dtype, distribution = described
    wrapped = None if distribution is None else Distribution._of(distribution)
    return Value(number, name, tuple(shape), dtype, wrapped)


def _node(described: Any) -> Node:
    name, kind, inputs, output, parameters, chunk, distribution, steps, gradient_steps = described
    return Node(
        name=name,
        kind=kind,
        inputs=tuple(map(_value, inputs)),
        output=None if output is None else _value(output),
        parameters=tuple(map(_value, parameters)),
        chunk=chunk,
        distribution=None if distribution is None else OperationDistribution._of(distribution),
        steps=tuple(steps),
        gradient_steps=tuple(gradient_steps),
    )


def distributed_graph(
    job: Job | PathName, ranks: int, *, device: Literal["cpu", "cuda"] = "cuda"
) -> DistributedGraph:
    """A job's graph on so many ranks, laid out by its [mesh]. It starts no ranks and needs no GPU."""
    count = check.integer(ranks, "ranks", 1, _MOST_RANKS)
    on_gpus = check.choice(device, "device", ["cpu", "cuda"]) == "cuda"
    graph = native.JobGraph(as_job(job)._options, count, on_gpus)
    nodes = tuple(map(_node, graph.distributed_nodes()))
    return DistributedGraph(ProcessMesh._of(graph.mesh()), nodes, tuple(graph.warnings()), graph)


def dist_to_dense(graph: DistributedGraph, rank: int) -> DenseGraph:
    """The nodes of a rank's stage, with local shapes, collectives for reshards, and no distributions."""
    member = check.instance(graph, "graph", DistributedGraph).process_mesh._member(rank)
    return DenseGraph(member, tuple(map(_node, graph._native.dense_nodes(member))))
