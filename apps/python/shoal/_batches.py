"""Batches of rows from NumPy, Arrow and their kin, laid out as the reader of Parquet's values takes them."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal._errors import InputError
from shoal._loading import native

Batch: TypeAlias = Any
"""A mapping from names to columns, a structured array, or a table of Arrow, pandas or Polars."""

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_A_DAY = 86_400
_NUMBER_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "f": "real"}


class Column(NamedTuple):
    """As `MemoryColumn` in io/parquet/memory_batch.h. One with no kind cannot be read."""

    name: str
    kind: str
    stored_as: str
    is_list: bool = False
    values: Any = None
    offsets: Any = None
    gaps: Any = None
    letters: Any = None
    ticks_a_second: int = 1


class Unreadable:
    """A column that is an error only if the job reads it."""

    def __init__(self, rows: int, stored_as: str) -> None:
        self.rows = rows
        self.stored_as = stored_as

    def __len__(self) -> int:
        return self.rows


def is_batch(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    if isinstance(value, pa.RecordBatchReader):
        return False
    return isinstance(value, Mapping) or _is_data_frame(value) or hasattr(value, "__arrow_c_stream__")


def each_batch(batches: Batch | Iterable[Batch]) -> Iterator[Batch]:
    if is_batch(batches):
        return iter([batches])
    if isinstance(batches, str | bytes) or not isinstance(batches, Iterable):
        raise TypeError(f"expected a batch, or batches to iterate over; found {type(batches).__name__}")
    return iter(batches)


def _is_data_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _host_column(name: str, column: Any) -> Any:
    """An array of NumPy if that is plain numbers, and else one of Arrow."""
    if hasattr(column, "__dlpack_device__") and not isinstance(column, np.ndarray | pa.Array):
        if int(column.__dlpack_device__()[0]) not in (1, 3):
            raise InputError(f'column "{name}": a batch is read on the host, but this array is on a GPU')
        column = column.detach().numpy() if hasattr(column, "detach") else np.from_dlpack(column)
    if (
        isinstance(column, str | bytes | Mapping | Set)
        or not hasattr(column, "__len__")
        or not getattr(column, "ndim", 1)
    ):
        raise InputError(f'column "{name}": expected a value or a list of values for each row')
    try:
        return _converted(column)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        return Unreadable(len(column), f"{getattr(column, 'dtype', 'mixed')} ({error})")


def _converted(column: Any) -> Any:
    if getattr(column, "ndim", 1) > 2:
        raise ValueError(f"it has {column.ndim} dimensions")
    if type(column) is np.ndarray and column.dtype.kind in _NUMBER_KINDS:
        return column
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if getattr(column, "ndim", 1) == 2:
        column = column.tolist()
    return (
        pa.chunked_array(column)
        if hasattr(column, "__arrow_c_stream__")
        else pa.array(column, from_pandas=True)
    )


def named_columns(batch: Batch) -> list[tuple[str, Any]]:
    """All of one length."""
    if isinstance(batch, np.ndarray) and batch.dtype.names is not None:
        pairs = [(name, batch[name]) for name in batch.dtype.names]
    elif isinstance(batch, Mapping) or _is_data_frame(batch):
        pairs = list(batch.items())
    elif is_batch(batch):
        table = batch if isinstance(batch, pa.Table | pa.RecordBatch) else pa.table(batch)
        pairs = list(zip(table.schema.names, table.columns, strict=True))
    else:
        raise TypeError(
            f"expected a batch, such as a dict of arrays or a table; found {type(batch).__name__}"
        )
    columns = []
    for name, column in pairs:
        try:
            columns.append((str(name), _host_column(str(name), column)))
        except InputError:
            raise
        except (TypeError, RuntimeError, BufferError) as error:
            raise TypeError(f'column "{name}": {error}') from None
    for name, column in columns:
        if len(column) != len(columns[0][1]):
            first, rows = columns[0][0], len(columns[0][1])
            raise InputError(f'column "{name}" has {len(column)} rows, but "{first}" has {rows}')
    return columns


def _numbers(name: str, array: Any) -> Column:
    kind = _NUMBER_KINDS[array.dtype.kind]
    if array.dtype.kind == "u" and array.itemsize == 8:
        kind = "uint64"
    wide = "int64" if kind != "real" else "float32" if array.itemsize <= 4 else "float64"
    values = np.require(array, wide, ["C", "A"]).reshape(-1)
    if array.ndim == 1:
        return Column(name, kind, array.dtype.name, False, values)
    offsets = np.arange(len(array) + 1, dtype=np.int64) * array.shape[1]
    return Column(name, kind, f"list<{array.dtype.name}>", True, values, offsets)


def _words(name: str, kind: str, array: Any) -> Column:
    text = array.cast(pa.large_string())
    _, offsets, letters = text.buffers()
    starts = (
        np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
        if len(text)
        else np.zeros(1, np.int64)
    )
    return Column(name, kind, "", values=starts, letters=np.frombuffer(letters or b"", np.uint8))


def _flat(name: str, array: Any) -> Column:
    """Of an array with no nulls."""
    kind = array.type
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _numbers(name, array.to_numpy(zero_copy_only=False))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _words(name, "text", array)
    if pa.types.is_decimal(kind):
        return _words(
            name, "decimal", pa.array([format(number, "f") for number in array.to_pylist()], pa.string())
        )
    if pa.types.is_timestamp(kind):
        ticks = array.cast(pa.int64()).to_numpy()
        return Column(name, "timestamp", "", values=ticks, ticks_a_second=_TICKS_A_SECOND[kind.unit])
    if pa.types.is_date(kind):
        days = array.cast(pa.date32()).cast(pa.int32()).to_numpy()
        return Column(name, "date", "", values=days.astype(np.int64) * _SECONDS_A_DAY)
    if pa.types.is_null(kind):
        return Column(name, "integer", "", values=np.zeros(0, np.int64))
    return Column(name, "", "")


def _running_total(counts: Any) -> Any:
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _plain(array: Any) -> Any:
    """Without a dictionary or views, which few of Arrow's functions take."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return _plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def _leaf(name: str, array: Any, offsets: Any, stored_as: str) -> Column:
    """`offsets` cuts the array into lists, or is None. Nulls are taken out."""
    is_list, gaps = offsets is not None, None
    array = _plain(array)
    if array.null_count > 0:
        is_there = array.is_valid().to_numpy(zero_copy_only=False)
        if is_list:
            nulls = np.flatnonzero(~is_there)
            rows = np.searchsorted(offsets, nulls, side="right") - 1
            gaps = np.stack([rows, nulls - offsets[rows]], axis=1).reshape(-1)
        offsets = _running_total(is_there)[offsets] if is_list else _running_total(is_there)
        array = array.drop_null()
    column = _flat(name, array)
    return column._replace(stored_as=stored_as, is_list=is_list, offsets=offsets, gaps=gaps)


def _leaves(name: str, array: Any, offsets: Any = None) -> Iterator[Column]:
    """Parquet's view: a struct's fields are "outer.inner", and a map's "NAME.key" and "NAME.value"."""
    kind = array.type
    if pa.types.is_map(kind):
        entry = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
        yield from _leaves(name, array.view(pa.list_(entry)), offsets)
    elif pa.types.is_struct(kind):
        for field, values in zip(kind, array.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", values, offsets)
    elif _is_list(kind) and offsets is None:
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        yield from _leaves(name, array.flatten(), _running_total(lengths))
    else:
        yield _leaf(name, array, offsets, str(kind) if offsets is None else f"list<{kind}>")


def lend(batch: Batch | None) -> Any:
    """None is a batch with no rows."""
    named = [] if batch is None else named_columns(batch)
    columns: list[Column] = []
    for name, array in named:
        if isinstance(array, np.ndarray):
            columns.append(_numbers(name, array))
        elif isinstance(array, Unreadable):
            columns.append(Column(name, "", array.stored_as))
        else:
            columns.extend(_leaves(name, _plain(array)))
    return native.Batch(len(named[0][1]) if named else 0, columns)


def as_table(batch: Batch) -> Any:
    named = named_columns(batch)
    arrays = []
    for name, array in named:
        if isinstance(array, Unreadable):
            raise InputError(f'column "{name}": its type is {array.stored_as}; convert it, or leave it out')
        if isinstance(array, np.ndarray):
            flat = pa.array(array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1))
            offsets = np.arange(len(array) + 1, dtype=np.int64) * array.shape[-1]
            array = flat if array.ndim == 1 else pa.LargeListArray.from_arrays(offsets, flat)
        arrays.append(_plain(array))
    return pa.Table.from_arrays(arrays, names=[name for name, _ in named])
