"""Rows of embedding tables, by id."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from shoal._arrays import Array, dtype_name, empty, lendable
from shoal._loading import native
from shoal._ranks import together

_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def _as_ids(ids: Any) -> Array:
    """Integers of any width, or texts as a file would spell them."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "UO" and ids.ndim == 1:
        ids = ids.tolist()
    if isinstance(ids, list | tuple | range) and all(type(one) in (int, str) for one in ids):
        return np.array([native.id_of(str(one)) for one in ids], np.int64)
    array = lendable(ids, "ids")
    if isinstance(array, np.ndarray) and array.dtype == np.uint64 and array.ndim == 1:
        return _as_ids(array.tolist())
    if isinstance(array, np.ndarray) and dtype_name(array) in _INTEGERS:
        return array.astype(np.int64, copy=False)
    return array


def _count_of(ids: Array) -> int:
    shape = getattr(ids, "shape", None)
    return len(ids) if shape is None else int(np.prod(shape))


class Table:
    """One table over all ranks. Every rank must make each call, with ids of its own or with none."""

    def __init__(self, holder: Any, name: str, dim: int) -> None:
        self._holder = holder
        self.name = name
        self.dim = dim

    def size(self) -> int:
        """How many ids have a row."""
        with together(f"size of table '{self.name}'"):
            pass
        return int(self._holder.size(self.name))

    def ids(self) -> Array:
        """All ids that have a row, ascending, on every rank. A text id is shown as its hash."""
        with together(f"ids of table '{self.name}'"):
            pass
        return self._holder.ids(self.name)

    def _look_up(self, ids: Any) -> tuple[Array, Array]:
        with together(f"read of table '{self.name}'"):
            ids = _as_ids(ids)
            rows = empty(ids, (_count_of(ids), self.dim), "float32")
            counts = empty(ids, (_count_of(ids),), "int64")
            arguments = native.RowArguments(self._holder, ids, rows, counts, self.dim)
        self._holder.read(self.name, arguments)
        return rows, counts

    def read(self, ids: Any) -> Array:
        """A float32 row for each id, of the library and on the device of `ids`. An absent id has zeros."""
        return self._look_up(ids)[0]

    def counts(self, ids: Any) -> Array:
        """How often training has seen each id, or -1 if it has no row."""
        return self._look_up(ids)[1]

    def write(self, ids: Any, rows: Array) -> None:
        """Sets float32 rows, past the count filter. A row keeps its optimizer state; a new one has none.

        Of several rows for one id, the last of the highest rank holds.
        """
        with together(f"write of table '{self.name}'"):
            if isinstance(rows, list | tuple):
                rows = (
                    lendable(rows, "rows").astype(np.float32) if rows else np.zeros((0, self.dim), np.float32)
                )
            arguments = native.RowArguments(
                self._holder, _as_ids(ids), lendable(rows, "rows"), None, self.dim
            )
        self._holder.write(self.name, arguments)

    def __repr__(self) -> str:
        return f"<shoal.Table {self.name!r} of dim {self.dim}>"


def tables_of(holder: Any) -> Mapping[str, Table]:
    return MappingProxyType({name: Table(holder, name, dim) for name, dim in holder.dims().items()})


def parameters_of(holder: Any) -> dict[str, Array]:
    with together("parameters"):
        pass
    return dict(holder.parameters())
