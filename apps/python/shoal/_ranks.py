"""This process's place among the ranks, and what keeps them in step."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

from shoal._loading import native

DeviceName: TypeAlias = Literal["auto", "cpu", "cuda"]

_PROCESS = os.getpid()


def rank() -> int:
    """This process's rank, from 0. Under `mpirun`, the first call of Shoal on each rank starts MPI."""
    return int(native.rank())


def size() -> int:
    """The number of ranks, which is 1 without `mpirun`."""
    return int(native.size())


@contextmanager
def together(call: str) -> Iterator[None]:
    """Opens a collective call. If the block, which checks its arguments, raises on any rank, all raise.

    So do they if their `call` differs, which may therefore spell out what the ranks must agree on.
    """
    try:
        yield
    except Exception as error:
        native.meet(call, f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode())
        raise
    native.meet(call, "")


@atexit.register
def _leave() -> None:
    # A forked child is no rank. The interpreter keeps the exception that has ended the program.
    if os.getpid() == _PROCESS:
        native.leave(hasattr(sys, "last_value"))
