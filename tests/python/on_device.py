"""Tests compute with NumPy, and give Shoal those arrays on a CPU and tensors of PyTorch on a GPU."""

import os
from pathlib import Path

import numpy as np
import pytest

GOLDEN = Path(os.environ.get("SHOAL_GOLDEN", Path(__file__).resolve().parents[2] / "../shared/golden"))


def put(device, value):
    """Moves an array, or those of a dict. Anything else stays as it is."""
    if isinstance(value, dict):
        return {name: put(device, member) for name, member in value.items()}
    if device == "cpu" or not isinstance(value, np.ndarray):
        return value
    return pytest.importorskip("torch").tensor(value.copy(), device=device)


def get(device, result):
    """Also checks that the result is where the arguments were."""
    if device == "cpu":
        assert isinstance(result, np.ndarray)
        return result
    assert result.is_cuda
    return result.cpu().numpy()


def golden_cases(name):
    """The name of each case of a file of reference vectors, and a dict of its attributes and datasets."""
    if not (GOLDEN / name).exists():
        pytest.skip(f"{GOLDEN / name} is absent")
    with pytest.importorskip("h5py").File(GOLDEN / name) as file:
        for title, group in file.items():
            attributes = {key: value.item() for key, value in group.attrs.items()}
            yield title, attributes | {key: np.asarray(dataset[()]) for key, dataset in group.items()}


def slopes(function, array, step=0.25):
    """Central differences of a scalar function by each element."""
    found = np.zeros(array.shape)
    for place in np.ndindex(array.shape):
        nudge = np.zeros_like(array)
        nudge[place] = step
        found[place] = (function(array + nudge) - function(array - nudge)) / (2 * step)
    return found
