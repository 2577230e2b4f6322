"""Packed rows in FBGEMM's layout, and its table-batched lookup."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from shoal import _checking as check
from shoal._arrays import Array, empty, lendable
from shoal._dtypes import element_type
from shoal._errors import InputError
from shoal._loading import native
from shoal._operands import lendable_if_given

Precision: TypeAlias = Literal["fp32", "fp16", "fp8", "int8", "int4", "int2"]


def _row_format(precision: object, exponent_bits: object, exponent_bias: object) -> Any:
    return native.RowFormat.of(
        check.choice(precision, "precision", native.precision_names()),
        check.integer(exponent_bits, "fp8_exponent_bits", least=1),
        check.integer(exponent_bias, "fp8_exponent_bias", least=1),
    )


@dataclass(frozen=True, eq=False)
class QuantizedTable:
    """Packed rows and their format."""

    rows: Array
    """Of uint8, [rows, bytes], without padding."""
    precision: Precision
    _: KW_ONLY
    remap: Array | None = None
    """Of a pruned table: for each original row its number in `rows`, or -1."""
    fp8_exponent_bits: int = 4
    fp8_exponent_bias: int = 7

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", lendable(self.rows, "rows"))
        object.__setattr__(self, "remap", lendable_if_given(self.remap, "remap"))
        native.packed_dim(self.rows, self._format())

    @property
    def dim(self) -> int:
        """How many numbers a row holds."""
        return int(native.packed_dim(self.rows, self._format()))

    def _format(self) -> Any:
        return _row_format(self.precision, self.fp8_exponent_bits, self.fp8_exponent_bias)


def quantize(
    values: Array,
    precision: Precision,
    *,
    remap: Array | None = None,
    fp8_exponent_bits: int = 4,
    fp8_exponent_bias: int = 7,
) -> QuantizedTable:
    """Packs each row of a matrix. The result keeps `remap`, so `values` are the rows left after pruning."""
    lent = lendable(values, "values")
    row_format = _row_format(precision, fp8_exponent_bits, fp8_exponent_bias)
    (rows,) = native.quantize(lent, row_format, partial(empty, lent))
    return QuantizedTable(
        rows, precision, remap=remap, fp8_exponent_bits=fp8_exponent_bits, fp8_exponent_bias=fp8_exponent_bias
    )


def dequantize(table: QuantizedTable) -> Array:
    """The stored rows, in float32."""
    check.instance(table, "table", QuantizedTable)
    return native.dequantize(table.rows, table._format(), partial(empty, table.rows))[0]


class BoundsWarning(UserWarning):
    """A lookup has repaired `count` offsets and indices."""

    count = 0


def _feature_tables(feature_tables: Sequence[int] | None, tables: int) -> tuple[int, ...]:
    if feature_tables is None:
        return tuple(range(tables))
    features = check.integers(feature_tables, "feature_tables", most=tables - 1)
    if unread := set(range(tables)) - set(features):
        raise InputError(f"feature_tables: no feature reads table {min(unread)}")
    return features


class QuantizedLookup:
    """Looks up and pools bags of many tables in one call. It keeps a copy of the tables, on their device.

    Feature f reads table `feature_tables[f]`, by default table f. `bounds` says what a bad offset or index
    leads to: an InputError, a repair with a `BoundsWarning`, or a silent repair.
    """

    def __init__(
        self,
        tables: Sequence[QuantizedTable],
        *,
        feature_tables: Sequence[int] | None = None,
        pooling: Literal["sum", "mean", "none"] = "sum",
        dtype: Any = "float32",
        bounds: Literal["fatal", "warning", "ignore"] = "fatal",
        remaps: Literal["array", "hash"] = "array",
    ) -> None:
        listed = [check.instance(table, "tables", QuantizedTable) for table in check.items(tables, "tables")]
        if not listed:
            raise InputError("tables: expected at least one")
        pools = check.choice(pooling, "pooling", ["sum", "mean", "none"]) != "none"
        if not pools and len({table.dim for table in listed}) > 1:
            raise InputError('tables: with the pooling "none", all must have one dim')
        self._bounds = check.choice(bounds, "bounds", ["fatal", "warning", "ignore"])
        self._native = native.QuantizedLookup(
            [table.rows for table in listed],
            [table._format() for table in listed],
            [table.remap for table in listed],
            _feature_tables(feature_tables, len(listed)),
            pooling,
            check.choice(element_type(dtype, "dtype").name, "dtype", ["float32", "float16", "bfloat16"]),
            check.choice(remaps, "remaps", ["array", "hash"]) == "hash",
        )

    def __call__(self, indices: Array, offsets: Array, weights: Array | None = None) -> Array:
        """A row for each sample with the features side by side, or without pooling one for each index.

        With B samples, sample b of feature f is the bag from `offsets[f * B + b]` to the next offset. The
        index -1 means no row.
        """
        lent = lendable(indices, "indices")
        result, repairs, first = self._native.look_up(
            lent, lendable(offsets, "offsets"), lendable_if_given(weights, "weights"), partial(_result, lent)
        )
        if repairs > 0 and self._bounds != "ignore":
            self._report(repairs, first)
        return result

    def _report(self, repairs: int, first: str) -> None:
        message = f"{'offsets' if first.startswith('the offsets') else 'indices'}: {first}"
        if self._bounds == "fatal":
            raise InputError(message)
        warning = BoundsWarning(f"{message}; repairs in this call: {repairs}")
        warning.count = repairs
        warnings.warn(warning, stacklevel=3)


def _result(indices: Array, shape: Sequence[int], dtype: str) -> Array:
    try:
        return empty(indices, shape, dtype)
    except TypeError:
        raise TypeError(f"indices: expected an array of a library that has the dtype {dtype}") from None
