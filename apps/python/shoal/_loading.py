"""Loads the compiled module."""

import ctypes
import importlib
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from _shoal_start import files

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


def _load_openssl() -> None:
    # Python's own, before HDF5 brings the system's, which may be older.
    with suppress(ImportError):
        importlib.import_module("ssl")


def _load_wheel_libraries() -> None:
    # A process holds one library of a name. Shoal runs with any NCCL and cuBLASLt, but PyTorch only with
    # those of the wheels that it has pinned, and it may be imported later.
    for library in files.wheel_libraries():
        ctypes.CDLL(str(library))


def _missing_libraries() -> str:
    """The command lacks the same ones, and knows their packages. Without our environment it starts no MPI."""
    done = subprocess.run(
        [files.program(), "--version"],
        env=files.library_variables(),
        capture_output=True,
        text=True,
        check=False,
    )
    return done.stderr.removeprefix("shoal: error: ").rstrip() if done.returncode == 1 else ""


def _load() -> Any:
    _load_openssl()
    try:
        with _on_every_cpu():
            _load_wheel_libraries()
            return importlib.import_module("shoal._native")
    except (ImportError, OSError) as error:
        if "cannot open shared object file" in str(error) and (missing := _missing_libraries()):
            raise ImportError(f"Shoal {missing}", name="shoal") from None
        raise


native: Any = _load()
