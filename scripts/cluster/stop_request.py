"""Signals that ask the job to save and stop."""

from __future__ import annotations

import signal
from types import FrameType

SLURM_WARNING = signal.SIGUSR1


class StopRequest:
    """Only takes note, so that no signal breaks into the middle of anything."""

    def __init__(self) -> None:
        self._received: list[signal.Signals] = []
        for number in (signal.SIGTERM, signal.SIGINT, SLURM_WARNING):
            signal.signal(number, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._note)

    def is_made(self) -> bool:
        return bool(self._received)

    def is_urgent(self) -> bool:
        return self._received.count(signal.SIGINT) > 1

    def is_only_a_warning(self) -> bool:
        """False after a SIGTERM too, which is how scancel arrives."""
        return set(self._received) == {SLURM_WARNING}

    def cause(self) -> str:
        return self._received[0].name

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received.append(signal.Signals(number))
