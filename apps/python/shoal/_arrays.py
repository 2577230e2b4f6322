"""Arrays cross to C++ by DLPack. Results are made here, by the library and on the device of an argument."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of NumPy, PyTorch or CuPy, or any other with `__dlpack__`."""


def _is_of(library: str, kind: str, array: Array) -> bool:
    return library in sys.modules and isinstance(array, getattr(sys.modules[library], kind))


def lendable(array: Array, name: str) -> Array:
    """The array itself if it is contiguous, and else a copy that is. Lists become arrays of NumPy."""
    if _is_of("torch", "Tensor", array):
        if array.layout != sys.modules["torch"].strided or array.device.type not in ("cpu", "cuda"):
            raise TypeError(f"{name}: expected a dense tensor on the CPU or on a CUDA device")
        return array.detach().contiguous()
    if _is_of("cupy", "ndarray", array):
        return array if array.flags.c_contiguous else array.copy(order="C")
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name}: expected an array without a mask")
    if isinstance(array, np.ndarray | list | tuple | range):
        try:
            host = np.asarray(array)
        except ValueError as error:
            raise TypeError(f"{name}: {error}") from None
        if host.dtype.kind not in "biuf":
            raise TypeError(f"{name}: expected an array of numbers, found one of {host.dtype}")
        return np.require(host, host.dtype.newbyteorder("="), ["C", "A"])
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name}: expected an array, found {type(array).__name__}")
    return array


def dtype_name(array: Array) -> str:
    """As NumPy spells it, such as "float32"."""
    return str(array.dtype).removeprefix("torch.")


def empty(like: Array, shape: Sequence[int], dtype: str) -> Array:
    """A new array of the library and on the device of `like`, which `lendable` has returned."""
    if _is_of("torch", "Tensor", like):
        return like.new_empty(tuple(shape), dtype=getattr(sys.modules["torch"], dtype))
    if _is_of("cupy", "ndarray", like):
        with like.device:
            return sys.modules["cupy"].empty(tuple(shape), dtype)
    return np.empty(tuple(shape), dtype)


def squeezed(scores: Array) -> Array:
    """A matrix of one column as a vector."""
    return scores[:, 0] if scores.shape[1] == 1 else scores
