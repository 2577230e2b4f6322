"""Judges from the keepers' messages when an attempt is over, since mpirun may wait for a dead daemon."""

from __future__ import annotations

import re

from cluster.console import BAD_INPUT, DONE, FAILED, STOPPED, count_of
from cluster.messages import Kind, Message
from cluster.processes import describe_status
from cluster.training import ERROR_PREFIX

START_SECONDS = 300
SILENCE_SECONDS = 120
# How long the others may take after the first rank has failed, or has ended well.
AFTER_FAILURE_SECONDS = 5
AFTER_SUCCESS_SECONDS = 60


class Watch:
    """Times are seconds since mpirun was started."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self._hosts: dict[int, str] = {}
        self._last_heard: dict[int, float] = {}
        self._statuses: dict[int, int] = {}
        self._deadline = float("inf")
        self.failure: str | None = None  # The first.
        self.has_heard_error = False

    def hear(self, message: Message, now: float) -> None:
        self._last_heard[message.rank] = now
        if message.kind is Kind.ALIVE:
            self._hosts.setdefault(message.rank, message.text)
        elif message.kind is Kind.PRINTED and message.text.startswith(ERROR_PREFIX):
            self.has_heard_error = True
            self._fail(f"{self._name(message.rank)} reported an error", now)
        elif message.kind is Kind.ENDED and re.fullmatch(r"-?[0-9]+", message.text):
            self._note_end(message.rank, int(message.text), now)

    def has_started(self) -> bool:
        return bool(self._last_heard)

    def is_over(self, now: float) -> bool:
        loss = self._find_loss(now)
        if loss is not None:
            self.failure = self.failure or loss
        return loss is not None or now >= self._deadline

    def status(self) -> int:
        """In place of mpirun's. Rank 0 writes the run's files, so only it can tell that they are whole."""
        if BAD_INPUT in self._statuses.values():
            return BAD_INPUT
        return self._statuses[0] if self._statuses.get(0) in (DONE, STOPPED) else FAILED

    def _note_end(self, rank: int, status: int, now: float) -> None:
        self._statuses[rank] = status
        if status in (DONE, STOPPED):
            self._deadline = min(self._deadline, now + AFTER_SUCCESS_SECONDS)
        else:
            self._fail(f"{self._name(rank)} ended with {describe_status(status)}", now)

    def _fail(self, cause: str, now: float) -> None:
        self.failure = self.failure or cause
        self._deadline = min(self._deadline, now + AFTER_FAILURE_SECONDS)

    def _find_loss(self, now: float) -> str | None:
        missing = self._ranks - len(self._last_heard)
        if missing > 0 and now >= START_SECONDS:
            return f"{count_of(missing, 'rank')} did not start within {START_SECONDS} s"
        for rank, heard in self._last_heard.items():
            if now - heard >= SILENCE_SECONDS:
                return f"nothing was heard of {self._name(rank)} for {SILENCE_SECONDS} s"
        return None

    def _name(self, rank: int) -> str:
        return f"rank {rank} on {self._hosts[rank]}" if rank in self._hosts else f"rank {rank}"
