"""Rows of embedding tables, by id."""

import itertools
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from shoal._arrays import Array, dtype_name, empty, lendable
from shoal._loading import native
from shoal._ranks import meet, together

_NARROW_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32)}


def _is_id(value: object) -> bool:
    return isinstance(value, int | np.integer | str) and not isinstance(value, bool)


def _as_ids(ids: Any) -> Array:
    """Integers of any width, or texts as a file would spell them."""
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = ids.to_pylist() if ids.null_count else ids.to_numpy(zero_copy_only=False)
    if isinstance(ids, np.ndarray) and (ids.dtype.kind in "UO" or ids.dtype == np.uint64) and ids.ndim == 1:
        ids = ids.tolist()
    if isinstance(ids, list | tuple | range) and all(map(_is_id, ids)):
        return np.array([native.id_of(str(one)) for one in ids], np.int64)
    array = lendable(ids, "ids")
    if hasattr(array, "dtype") and dtype_name(array) in _NARROW_INTEGERS:
        return array.long() if hasattr(array, "long") else array.astype("int64")
    return array


def _count_of(ids: Array) -> int:
    shape = getattr(ids, "shape", None)
    return len(ids) if shape is None else int(np.prod(shape))


class Holding:
    """What has tables in C++, under a name that tells the ranks which one a call is about."""

    _numbers: ClassVar[Iterator[int]] = itertools.count(1)

    def __init__(self, kind: str, holder: Any) -> None:
        self.name = f"{kind} {next(self._numbers)}"
        self.native = holder
        self.has_been_written = False

    def tables(self) -> Mapping[str, "Table"]:
        return MappingProxyType({name: Table(self, name, dim) for name, dim in self.native.dims().items()})

    def parameters(self) -> dict[str, Array]:
        meet(f"parameters of {self.name}")
        return dict(self.native.parameters())


class Table:
    """One table over all ranks. Every rank must make each call, with ids of its own or with none."""

    def __init__(self, holding: Holding, name: str, dim: int) -> None:
        self._holding = holding
        self._title = f"table '{name}' of {holding.name}"
        self.name = name
        self.dim = dim

    def size(self) -> int:
        """How many ids have a row."""
        meet(f"size of {self._title}")
        return int(self._holding.native.size(self.name))

    def ids(self) -> Array:
        """All ids that have a row, ascending, on every rank. A text id is shown as its hash."""
        meet(f"ids of {self._title}")
        return self._holding.native.ids(self.name)

    def _look_up(self, ids: Any) -> tuple[Array, Array]:
        holder = self._holding.native
        with together(f"read of {self._title}"):
            ids = _as_ids(ids)
            rows = empty(ids, (_count_of(ids), self.dim), "float32")
            counts = empty(ids, (_count_of(ids),), "int64")
            arguments = native.RowArguments(holder, ids, rows, counts, self.dim)
        holder.read(self.name, arguments)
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
        holder = self._holding.native
        with together(f"write of {self._title}"):
            if isinstance(rows, list | tuple):
                rows = (
                    lendable(rows, "rows").astype(np.float32) if rows else np.zeros((0, self.dim), np.float32)
                )
            arguments = native.RowArguments(holder, _as_ids(ids), lendable(rows, "rows"), None, self.dim)
        self._holding.has_been_written = True
        holder.write(self.name, arguments)

    def __repr__(self) -> str:
        return f"<shoal.Table {self.name!r} of dim {self.dim}>"
