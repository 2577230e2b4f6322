"""Reads lines from several pipes without ever waiting for their end."""

from __future__ import annotations

import os
import selectors
from collections.abc import Callable
from typing import IO

CHUNK_BYTES = 1 << 16


class LineReader:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._unfinished: dict[int, bytes] = {}

    def follow(self, pipe: IO[bytes] | None, take: Callable[[bytes], None]) -> None:
        """`take` gets each line, with its end."""
        if pipe is not None:
            self._selector.register(pipe, selectors.EVENT_READ, take)

    def read(self, seconds: float) -> bool:
        """Waits at most so long. Returns whether anything came."""
        ready = self._selector.select(seconds)
        for key, _ in ready:
            chunk = os.read(key.fd, CHUNK_BYTES)
            *lines, rest = (self._unfinished.pop(key.fd, b"") + chunk).split(b"\n")
            if chunk:
                self._unfinished[key.fd] = rest
            else:
                self._selector.unregister(key.fd)
                lines += [rest] if rest else []
            for line in lines:
                key.data(line + b"\n")
        return bool(ready)

    def close(self) -> None:
        self._selector.close()
