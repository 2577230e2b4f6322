"""How a tensor lies on a mesh. An "axis" is a dimension of the mesh, and a "dim" one of the tensor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from shoal import _checking as check
from shoal._dtypes import element_type
from shoal._errors import InputError
from shoal._loading import native
from shoal._placements import Partial, Placement, ReduceType, checked_reduce_type, from_native, to_native
from shoal._process_mesh import ProcessMesh

_MOST_DIMS = 64


class Distribution:
    """A placement for each axis of a mesh, for tensors of `ndim` dims.

    Several axes may split one dim, the lowest first. All partial axes have one reduce type. Distributions
    are equal if their meshes and placements are.
    """

    __slots__ = ("_native",)

    def __init__(self, process_mesh: ProcessMesh, placements: Sequence[Placement], ndim: int) -> None:
        mesh = check.instance(process_mesh, "process_mesh", ProcessMesh)
        listed = [to_native(one, "placements") for one in check.items(placements, "placements")]
        dims = check.integer(ndim, "ndim", most=_MOST_DIMS)
        with check.naming("placements"):
            self._native = native.Distribution(mesh._native, listed, dims)

    @classmethod
    def from_dims_mapping(
        cls,
        process_mesh: ProcessMesh,
        dims_mapping: Sequence[int],
        partial_status: Mapping[int, ReduceType] | None = None,
    ) -> Distribution:
        """From the axis that splits each dim, or -1, and the reduce type of each partial axis."""
        mesh = check.instance(process_mesh, "process_mesh", ProcessMesh)
        last_axis = mesh.ndim - 1
        axes = check.integers(dims_mapping, "dims_mapping", -1, last_axis)
        if len(axes) > _MOST_DIMS:
            raise InputError(f"dims_mapping: expected at most {_MOST_DIMS} dims, found {len(axes)}")
        if not isinstance(partial_status, Mapping | None):
            raise check.wrong_type("partial_status", "a mapping", partial_status)
        partials = {}
        for axis, reduce_type in (partial_status or {}).items():
            checked_axis = check.integer(axis, "partial_status", most=last_axis)
            partials[checked_axis] = int(checked_reduce_type(reduce_type, "partial_status"))
        with check.naming("dims_mapping or partial_status"):
            return cls._of(native.Distribution.from_dims_mapping(mesh._native, axes, partials))

    @classmethod
    def _of(cls, distribution: Any) -> Distribution:
        wrapped = cls.__new__(cls)
        wrapped._native = distribution
        return wrapped

    @property
    def process_mesh(self) -> ProcessMesh:
        return ProcessMesh._of(self._native.mesh)

    @property
    def placements(self) -> tuple[Placement, ...]:
        return tuple(from_native(placement) for placement in self._native.placements)

    @property
    def ndim(self) -> int:
        return int(self._native.tensor_rank)

    @property
    def dims_mapping(self) -> tuple[int, ...]:
        """For each dim, the lowest axis that splits it, or -1."""
        return tuple(self._native.dims_mapping)

    @property
    def partial_status(self) -> dict[int, ReduceType]:
        """The reduce type of each partial axis."""
        return {axis: one.reduce_type for axis, one in enumerate(self.placements) if isinstance(one, Partial)}

    @property
    def partial_dims(self) -> tuple[int, ...]:
        """The partial axes, in order."""
        return tuple(self.partial_status)

    def local_slices(self, shape: Sequence[int], rank: int) -> tuple[slice, ...]:
        """The block that a rank holds of a tensor of this global shape."""
        extents = self._native.local_extents(self._fitting(shape), self.process_mesh._member(rank))
        return tuple(slice(begin, end) for begin, end in extents)

    def local_shape(self, shape: Sequence[int], rank: int) -> tuple[int, ...]:
        """The shape of that block. Each piece takes ceil(extent / ranks) while they last."""
        return tuple(piece.stop - piece.start for piece in self.local_slices(shape, rank))

    def _fitting(self, shape: Sequence[int], name: str = "shape") -> tuple[int, ...]:
        extents = check.extents(shape, name)
        if len(extents) != self.ndim:
            raise InputError(f"{name}: expected the distribution's {self.ndim} dims, found {list(extents)}")
        return extents

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Distribution):
            return NotImplemented
        return (self.process_mesh, self.placements) == (other.process_mesh, other.placements)

    def __hash__(self) -> int:
        return hash((self.process_mesh, self.placements))

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.process_mesh, self.placements, self.ndim)

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return f"Distribution({self.process_mesh!r}, {list(self.placements)}, {self.ndim})"


class DistributedType:
    """A global shape and a dtype, paired with a distribution. `local_shape` overrides the derived ones."""

    __slots__ = ("_distribution", "_dtype", "_local_shape", "_shape")

    def __init__(
        self,
        shape: Sequence[int],
        dtype: Any,
        distribution: Distribution,
        local_shape: Sequence[int] | None = None,
    ) -> None:
        self._distribution = check.instance(distribution, "distribution", Distribution)
        self._shape = distribution._fitting(shape)
        self._dtype = element_type(dtype, "dtype").name
        self._local_shape = None if local_shape is None else distribution._fitting(local_shape, "local_shape")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        """As NumPy spells it."""
        return self._dtype

    @property
    def distribution(self) -> Distribution:
        return self._distribution

    def local_shape(self, rank: int) -> tuple[int, ...]:
        """That of a rank's piece."""
        derived = self._distribution.local_shape(self._shape, rank)
        return derived if self._local_shape is None else self._local_shape

    def _fields(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._distribution, self._local_shape

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DistributedType):
            return NotImplemented
        return self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return DistributedType, self._fields()

    def __repr__(self) -> str:
        return f"DistributedType{self._fields()!r}"
