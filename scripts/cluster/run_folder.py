"""What the launcher keeps in a run's folder, and what it reads there."""

from __future__ import annotations

import contextlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

# What an attempt's ranks are told through its folder.
SAVE = "save"
OVER = "over"

LOG_END_BYTES = 16384


@dataclass(frozen=True)
class Orders:
    """What the ranks of an attempt are to run. The file stays as a record."""

    command: list[str]
    directory: str
    ranks_of_hosts: dict[str, int]
    bind_to_gpus: bool
    from_step: int


@dataclass(frozen=True)
class AttemptFolder:
    path: Path

    @property
    def mpirun_log(self) -> Path:
        return self.path / "mpirun.log"

    def rank_log(self, rank: int) -> Path:
        return self.path / f"rank-{rank}.log"

    def last_lines(self, rank: int) -> list[str]:
        try:
            with self.rank_log(rank).open("rb") as log:
                log.seek(max(log.seek(0, os.SEEK_END) - LOG_END_BYTES, 0))
                return log.read().decode(errors="replace").splitlines()
        except OSError:
            return []

    def begin(self, orders: Orders) -> None:
        (self.path / "attempt.json").write_text(json.dumps(asdict(orders), indent=2) + "\n")
        # Written now and changed later, since NFS clients remember for a minute that a file is missing.
        (self.path / "state").write_text("running\n")

    def orders(self) -> Orders:
        return Orders(**json.loads((self.path / "attempt.json").read_text()))

    def mark(self, state: str) -> None:
        """Reaches the ranks where mpirun does not. In place, so that a full disk takes it."""
        with contextlib.suppress(OSError), (self.path / "state").open("r+") as file:
            file.write(f"{state}\n")
            file.truncate()

    def is_marked(self, state: str) -> bool:
        try:
            return (self.path / "state").read_text().startswith(state)
        except OSError:
            return False


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def newest_step(self) -> int:
        """Of the checkpoints; 0 if there is none."""
        return max(_numbers_in(self.path / "checkpoints", "step"), default=0)

    def attempts(self) -> list[AttemptFolder]:
        return [self._attempt(number) for number in sorted(_numbers_in(self.logs, "attempt"))]

    def new_attempt(self) -> AttemptFolder:
        number = max(_numbers_in(self.logs, "attempt"), default=0)
        while True:
            number += 1
            with contextlib.suppress(FileExistsError):
                self._attempt(number).path.mkdir(parents=True)
                return self._attempt(number)

    def _attempt(self, number: int) -> AttemptFolder:
        return AttemptFolder(self.logs / f"attempt-{number}")


def _numbers_in(folder: Path, stem: str) -> list[int]:
    matches = (re.fullmatch(rf"{stem}-([0-9]+)", entry.name) for entry in folder.glob(f"{stem}-*"))
    return [int(match[1]) for match in matches if match]
