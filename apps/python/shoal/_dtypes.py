"""Types of elements, as any library or a string names them."""

import sys
from typing import Any, NamedTuple

import numpy as np

from shoal._checking import wrong_type


class ElementType(NamedTuple):
    name: str
    size: int


def element_type(dtype: Any, name: str) -> ElementType:
    """The same for `np.float32`, `torch.float32` and "float32"."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        size = torch.empty(0, dtype=dtype, device="meta").element_size()
        return ElementType(str(dtype).removeprefix("torch."), size)
    if isinstance(dtype, str) and dtype == "bfloat16":
        return ElementType(dtype, 2)
    if not isinstance(dtype, str | type | np.dtype):
        raise wrong_type(name, "a dtype", dtype)
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"{name}: expected a dtype, found {dtype!r}") from None
    if known.hasobject or known.itemsize == 0:
        raise TypeError(f"{name}: expected a dtype of a fixed size, found {known}")
    return ElementType(known.name, known.itemsize)
