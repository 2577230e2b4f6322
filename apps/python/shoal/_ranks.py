"""This process's place among the ranks, and what keeps them in step."""

import atexit
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from shoal._errors import Error, InputError
from shoal._loading import native

DeviceName: TypeAlias = Literal["auto", "cpu", "cuda"]

_PROCESS = os.getpid()


def rank() -> int:
    """This process's rank, from 0. Under `mpirun`, the first call of Shoal on each rank starts MPI."""
    return int(native.rank())


def size() -> int:
    """The number of ranks, which is 1 without `mpirun`."""
    return int(native.size())


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def together(call: str) -> Iterator[None]:
    """Opens a collective call. If the block, which checks its arguments, raises on any rank, all raise.

    So do they if their `call` differs, which therefore spells out what the ranks must agree on.
    """
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        native.meet(_encodable(call), _encodable(f"{type(error).__name__}: {error}"))
        raise
    meet(call)


def meet(call: str) -> None:
    """The same with nothing to check."""
    if obstacle := native.meet(_encodable(call), ""):
        is_bad_input = re.match(r"rank \d+: (InputError|TypeError)|every rank", obstacle)
        raise InputError(obstacle) if is_bad_input else Error(obstacle)


def site_for(device: DeviceName) -> Any:
    """Collective. It also takes a device of PyTorch, and "cuda:N" if that is this rank's GPU."""
    kind, _, number = str(device).partition(":")
    meet(f"the opening of the device {kind}")
    site = native.site_of_ranks(_encodable(kind))
    with together("the check of the device"):
        if number and site.name != str(device):
            raise InputError(f"device: a rank takes the GPU of its place on the node, here {site.name}")
    return site


@atexit.register
def _leave() -> None:
    # A forked child is no rank. The interpreter keeps the exception that has ended the program.
    if os.getpid() == _PROCESS:
        native.end_other_calls()
        native.leave(hasattr(sys, "last_value"))
