"""Loads the compiled module."""

import importlib
import os
from typing import Any

_THREAD_PLACES = ("OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY")


def _load() -> Any:
    # GCC's OpenMP counts the usable CPUs once, as it loads, and mpirun's default binding would make that 1.
    lifts = "OMPI_COMM_WORLD_SIZE" in os.environ and not any(name in os.environ for name in _THREAD_PLACES)
    binding = os.sched_getaffinity(0)
    if lifts:
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    try:
        return importlib.import_module("shoal._native")
    finally:
        os.sched_setaffinity(0, binding)


native: Any = _load()
