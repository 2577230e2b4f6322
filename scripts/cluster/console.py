"""How the scripts talk to the user, and how they end."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

DONE = 0
FAILED = 1
BAD_INPUT = 2
STOPPED = 75

STDOUT = 1
STDERR = 2


class BadInputError(Exception):
    """Something that the user must change. Trying again would not help."""


def write(descriptor: int, data: bytes) -> None:
    """A closed terminal or a full disk must not take the job down with it."""
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]


def say(text: str) -> None:
    line = f"{Path(sys.argv[0]).name}: {text}\n"
    write(STDERR, line.encode(errors="backslashreplace"))


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        status = main()
    except BadInputError as error:
        say(f"error: {error}")
        status = BAD_INPUT
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        status = FAILED
    sys.exit(status)
