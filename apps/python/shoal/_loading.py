"""Loads the compiled module."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_THREAD_PLACES = ("OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY")


@contextmanager
def _on_every_cpu() -> Iterator[None]:
    # GCC's OpenMP counts the usable CPUs once, as it loads, and mpirun's default binding would make that 1.
    lifts = "OMPI_COMM_WORLD_SIZE" in os.environ and not any(name in os.environ for name in _THREAD_PLACES)
    binding = os.sched_getaffinity(0)
    if lifts:
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    try:
        yield
    finally:
        os.sched_setaffinity(0, binding)


def _load() -> Any:
    try:
        with _on_every_cpu():
            _load_wheel_libraries()
            return importlib.import_module("shoal._native")
    except (ImportError, OSError) as error:
        if "cannot open shared object file" in str(error) and (missing := _missing_libraries()):
            raise ImportError(f"Shoal {missing}", name="shoal") from None
        raise


native: Any = _load()
