"""What the keeper of a rank tells the launcher: lines on standard error, which mpirun carries."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

LINE = re.compile(rb"@shoal ([0-9]+) (alive|printed|ended) (.*)")


class Kind(Enum):
    ALIVE = "alive"  # With the host's name.
    PRINTED = "printed"  # With a line of the rank's standard error.
    ENDED = "ended"  # With the exit status, negative for a signal.


@dataclass(frozen=True)
class Message:
    rank: int
    kind: Kind
    text: str

    def encode(self) -> bytes:
        line = f"@shoal {self.rank} {self.kind.value} {self.text}\n"
        return line.encode(errors="backslashreplace")


def decode(line: bytes) -> Message | None:
    """None for a line of mpirun's own."""
    match = LINE.search(line)
    if match is None:
        return None
    return Message(int(match[1]), Kind(match[2].decode()), match[3].decode(errors="replace"))
