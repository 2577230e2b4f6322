"""Checks of arguments that are not arrays. Each message begins with the argument's name."""

import math
import numbers
import operator
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from shoal._errors import InputError

T = TypeVar("T")

MOST_INT32 = 2**31 - 1
MOST_SIZE = 2**62 - 1
"""The sum of two such fits in 64 bits."""
_MOST_ITEMS = 2**24


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name}: expected {wanted}, found {type(value).__name__}")


def instance(value: object, name: str, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise wrong_type(name, f"a {kind.__name__}", value)
    return value


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def integer(value: Any, name: str, least: int = 0, most: int = MOST_INT32) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(name, "an integer", value)
    whole = operator.index(value)
    if not least <= whole <= most:
        found = whole if whole.bit_length() <= 128 else "a far larger number"
        raise InputError(f"{name}: expected {least} to {most}, found {found}")
    return whole


def float32(value: Any, name: str, *, positive: bool = False) -> float:
    """A number that is finite, and perhaps above 0, also once it is rounded."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    try:
        rounded: float = struct.unpack("<f", struct.pack("<f", float(value)))[0]
    except OverflowError:
        rounded = math.inf
    if not math.isfinite(rounded) or (positive and rounded <= 0):
        wanted = "a finite float32 above 0" if positive else "a finite float32"
        raise InputError(f"{name}: expected {wanted}, found {rounded}")
    return rounded


def text(value: object, name: str) -> str:
    try:
        return instance(value, name, str).encode().decode()
    except UnicodeEncodeError:
        raise InputError(f"{name}: expected text that UTF-8 can encode") from None


def choice(value: object, name: str, choices: Sequence[str]) -> str:
    chosen = text(value, name)
    if chosen not in choices:
        raise InputError(f"{name}: expected one of {', '.join(choices)}, found {chosen!r}")
    return chosen


def items(values: Any, name: str) -> list[Any]:
    """Those of anything that has an order, but not of text."""
    is_scalar = getattr(values, "shape", None) == ()
    if is_scalar or not isinstance(values, Iterable) or isinstance(values, str | bytes | Set | Mapping):
        raise wrong_type(name, "a sequence", values)
    if isinstance(values, Sized) and len(values) > _MOST_ITEMS:
        raise InputError(f"{name}: expected at most {_MOST_ITEMS} items, found {len(values)}")
    # An item of a tensor is a tensor.
    return list(values.tolist() if hasattr(values, "tolist") else values)


def integers(values: object, name: str, least: int = 0, most: int = MOST_INT32) -> tuple[int, ...]:
    return tuple(integer(value, f"{name}[{i}]", least, most) for i, value in enumerate(items(values, name)))


def extents(shape: object, name: str) -> tuple[int, ...]:
    checked = integers(shape, name, most=MOST_SIZE)
    if math.prod(extent for extent in checked if extent > 0) > MOST_SIZE:
        raise InputError(f"{name}: {list(checked)} is too large")
    return checked


@contextmanager
def naming(name: str) -> Iterator[None]:
    """For a block in which C++ checks an argument whose name it does not know."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
