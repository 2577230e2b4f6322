"""Buckets of values, such as of gradients that are reduced together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shoal import _checking as check
from shoal._arrays import Array
from shoal._dtypes import element_type
from shoal._errors import InputError
from shoal._loading import native


def _shape_and_dtype(value: Any, name: str) -> tuple[Any, Any]:
    if isinstance(value, tuple | list) and len(value) == 2:
        return value[0], value[1]
    is_array = all(hasattr(value, attribute) for attribute in ("__dlpack__", "shape", "dtype"))
    is_sparse = is_array and str(getattr(value, "layout", "")).startswith("torch.sparse")
    if not is_array or is_sparse:
        raise check.wrong_type(name, "a dense array or a pair of a shape and a dtype", value)
    return value.shape, value.dtype


def group_by_size(
    values: Sequence[Array | tuple[Sequence[int], Any]], limits: Sequence[int]
) -> list[list[int]]:
    """Lists of indices into `values`, each of one dtype, in the order of their first indices.

    A value is an array or a pair of a shape and a dtype. A dtype's k-th bucket closes once it holds at least
    `limits[k]` bytes, and the last limit repeats.
    """
    thresholds = check.integers(limits, "limits", most=check.MOST_SIZE)
    if not thresholds:
        raise InputError("limits: expected at least one")
    sizes_by_type: dict[str, dict[int, int]] = defaultdict(dict)
    for index, value in enumerate(check.items(values, "values")):
        name = f"values[{index}]"
        shape, dtype = _shape_and_dtype(value, name)
        element = element_type(dtype, name)
        size = math.prod(check.extents(shape, name)) * element.size
        sizes_by_type[element.name][index] = min(size, check.MOST_SIZE)

    buckets = []
    for sizes in sizes_by_type.values():
        indices = list(sizes)
        for bucket in native.group_bytes(list(sizes.values()), thresholds):
            buckets.append([indices[member] for member in bucket])
    return sorted(buckets)
