"""Shoal trains recommenders whose embedding tables outgrow one device.

The names below are public, and so are those in the `__all__` of `shoal.mesh`, `shoal.ops` and `shoal.torch`.
"""

from shoal._commands import evaluate, export, inspect, predict
from shoal._errors import Error, InputError, Stopped
from shoal._job import Job
from shoal._layers import keys, layers, load_plugin
from shoal._loading import native as _module
from shoal._model import Model
from shoal._predictor import Predictor
from shoal._ranks import rank, size
from shoal._tables import Table
from shoal._training import Run, train

__version__: str = _module.version()
__all__ = [
    "Error",
    "InputError",
    "Job",
    "Model",
    "Predictor",
    "Run",
    "Stopped",
    "Table",
    "evaluate",
    "export",
    "inspect",
    "keys",
    "layers",
    "load_plugin",
    "predict",
    "rank",
    "size",
    "train",
]
