"""Ranks on a grid."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal import _checking as check
from shoal._errors import InputError
from shoal._loading import native


def _grid_of(process_ids: Any) -> Any:
    try:
        return np.array(check.items(process_ids, "process_ids"), dtype=object)
    except ValueError:
        raise InputError("process_ids: expected lists of equal lengths") from None


class ProcessMesh:
    """Ranks on a grid with named axes. Meshes are equal if their shapes and ids are, whatever the names.

    `process_ids` are nested lists or an array of ranks. With `shape`, they fill that in row-major order.
    The names are by default d0, d1 and so on.
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        process_ids: Sequence[Any] | Any,
        dim_names: Sequence[str] | None = None,
        shape: Sequence[int] | None = None,
    ) -> None:
        grid = _grid_of(process_ids)
        ranks = check.integers(grid.ravel(), "process_ids")
        extents = grid.shape if shape is None else check.integers(shape, "shape", least=1)
        if dim_names is None:
            dim_names = [f"d{axis}" for axis in range(len(extents))]
        names = [check.text(name, "dim_names") for name in check.items(dim_names, "dim_names")]
        with check.naming("process_ids, dim_names or shape"):
            self._native = native.ProcessMesh(extents, ranks, names)

    @classmethod
    def _of(cls, mesh: Any) -> ProcessMesh:
        wrapped = cls.__new__(cls)
        wrapped._native = mesh
        return wrapped

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def process_ids(self) -> tuple[int, ...]:
        """The ranks, in row-major order."""
        return tuple(self._native.process_ids)

    @property
    def dim_names(self) -> tuple[str, ...]:
        return tuple(self._native.dim_names)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.process_ids)

    def coordinate(self, rank: int) -> tuple[int, ...]:
        """A rank's place along each axis."""
        return tuple(self._native.coordinate(self._member(rank)))

    def group(self, rank: int, axis: int | str) -> tuple[int, ...]:
        """The ranks that differ from `rank` only along an axis, itself included, in their order there."""
        return tuple(self._native.group(self._member(rank), self._axis(axis)))

    def sub_meshes(self, axis: int | str = 0) -> tuple[ProcessMesh, ...]:
        """A mesh for each coordinate along an axis, without that axis. An only axis stays, with extent 1."""
        return tuple(ProcessMesh._of(mesh) for mesh in self._native.sub_meshes(self._axis(axis)))

    def _member(self, rank: int) -> int:
        member = check.integer(rank, "rank")
        if member not in self:
            raise InputError(f"rank: {member} is not in the mesh")
        return member

    def _axis(self, axis: int | str) -> int:
        if not isinstance(axis, str):
            return check.integer(axis, "axis", most=self.ndim - 1)
        name = check.text(axis, "axis")
        with check.naming("axis"):
            return int(self._native.axis(name))

    def __contains__(self, rank: object) -> bool:
        if not isinstance(rank, numbers.Integral) or not 0 <= int(rank) <= check.MOST_INT32:
            return False
        return bool(self._native.contains(int(rank)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ProcessMesh):
            return NotImplemented
        return (self.shape, self.process_ids) == (other.shape, other.process_ids)

    def __hash__(self) -> int:
        return hash((self.shape, self.process_ids))

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessMesh, (self.process_ids, self.dim_names, self.shape)

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return f"ProcessMesh({np.reshape(self.process_ids, self.shape).tolist()}, {list(self.dim_names)})"
