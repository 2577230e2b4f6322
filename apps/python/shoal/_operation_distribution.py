"""Where an operation runs, and how its tensors lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from shoal import _checking as check
from shoal._distribution import Distribution
from shoal._loading import native
from shoal._process_mesh import ProcessMesh

Entry: TypeAlias = Distribution | Sequence[Distribution] | None


def _entry_to_native(entry: object, name: str) -> Any:
    if entry is None:
        return None
    if isinstance(entry, Distribution):
        return entry._native
    return [check.instance(member, name, Distribution)._native for member in check.items(entry, name)]


def _to_native(entries: object, name: str) -> list[Any]:
    return [_entry_to_native(entry, f"{name}[{i}]") for i, entry in enumerate(check.items(entries, name))]


def _from_native(entry: Any) -> Entry:
    if isinstance(entry, list):
        return tuple(Distribution._of(member) for member in entry)
    return None if entry is None else Distribution._of(entry)


class OperationDistribution:
    """An operation's mesh, how it needs its operands, and how it leaves its results.

    Each of those is a distribution, a sequence of them for a list of tensors, or None for an absent one.
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        process_mesh: ProcessMesh,
        operands: Sequence[Entry],
        results: Sequence[Entry],
        chunk_id: int = -1,
    ) -> None:
        mesh = check.instance(process_mesh, "process_mesh", ProcessMesh)
        entries = _to_native(operands, "operands"), _to_native(results, "results")
        chunk = check.integer(chunk_id, "chunk_id", least=-1)
        with check.naming("process_mesh"):
            self._native = native.OperationDistribution(mesh._native, *entries, chunk)

    @classmethod
    def _of(cls, operation: Any) -> OperationDistribution:
        wrapped = cls.__new__(cls)
        wrapped._native = operation
        return wrapped

    @property
    def process_mesh(self) -> ProcessMesh:
        return ProcessMesh._of(self._native.mesh)

    @property
    def operands(self) -> tuple[Entry, ...]:
        return tuple(_from_native(entry) for entry in self._native.operands)

    @property
    def results(self) -> tuple[Entry, ...]:
        return tuple(_from_native(entry) for entry in self._native.results)

    @property
    def chunk_id(self) -> int:
        """Its virtual stage in an interleaved pipeline, or -1."""
        return int(self._native.chunk_id)

    def _fields(self) -> tuple[Any, ...]:
        return self.process_mesh, self.operands, self.results, self.chunk_id

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OperationDistribution):
            return NotImplemented
        return self._fields() == other._fields()

    def __hash__(self) -> int:
        return hash(self._fields())

    def __reduce__(self) -> tuple[Any, ...]:
        return OperationDistribution, self._fields()

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return f"OperationDistribution{self._fields()!r}"
