"""Calls a function with one of its good arguments spoilt at a time."""

import numpy as np
from on_device import put

import shoal

SCALARS = [None, "text", "\udc80", b"\0", True, -1, 0, 3, 2**31, 2**63, -(2**63), 10**5000, 0.5, 1e39, np.nan]
COLLECTIONS = [[], [None], [[1], [1, 2]], ["a"], [-2], [2**62] * 2, [2**70], {}, {1}, {0: 9}, object(), int]
ARRAYS = [np.zeros((), np.float32), np.zeros(0, np.int64), np.zeros((0, 2**40), np.float32)]
ARRAYS += [np.zeros((2**40, 0), np.float32), np.zeros((2, 2, 2), np.float32), np.zeros((2, 2), np.complex64)]


def spoilt(array, random):
    yield from (
        array[1:],
        array[::-1],
        array[:0],
        array[..., :-1],
        array[None],
        np.concatenate([array, array]),
    )
    yield from (array.astype(dtype) for dtype in (np.float64, np.float16, np.int32, np.int8, np.uint8))
    limits = np.iinfo(array.dtype) if array.dtype.kind in "iu" else np.finfo(array.dtype)
    extremes = [limits.min, limits.max, *([np.nan, np.inf] if array.dtype.kind == "f" else [])]
    for extreme in [*extremes, -1, -2, 100] * 2:
        changed = array.copy()
        changed.flat[random.integers(array.size)] = np.array(extreme).astype(array.dtype)
        yield changed


def sweep(function, good, device="cpu"):
    """Each call must work, or else raise an error that names an argument. Each argument must be named."""
    random = np.random.default_rng(0)
    placed = put(device, good)
    function(**placed)
    for name, value in good.items():
        candidates = [*SCALARS, *COLLECTIONS, *ARRAYS]
        if isinstance(value, np.ndarray):
            with np.errstate(all="ignore"):
                candidates += spoilt(value, random)
        blamed = set()
        for candidate in candidates:
            try:
                function(**placed | {name: put(device, candidate)})
            except (TypeError, shoal.InputError) as error:
                subject = str(error).split(":")[0]
                culprits = {argument for argument in good if argument in subject}
                assert culprits, f"with a wrong {name}: {error}"  # noqa: PT017
                blamed |= culprits
        assert name in blamed
