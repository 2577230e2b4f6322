"""Child processes that can be neither waited for without end nor left behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.02
TERMINATION_SECONDS = 3
PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Answer:
    status: int | None  # None if the command had to be ended.
    output: str
    errors: str

    def complaint(self) -> str:
        """Why the command failed, on one line."""
        if self.status is None:
            return "no answer in time"
        return first_paragraph(self.errors) or describe_status(self.status)


def first_paragraph(text: str) -> str:
    """Open MPI says what happened between rules of dashes, and then goes on for a page."""
    words: list[str] = []
    for line in text.splitlines():
        if line.strip("- \t"):
            words += line.split()
        elif words:
            break
    return " ".join(words)


def describe_status(status: int) -> str:
    if status >= 0:
        return f"status {status}"
    return f"signal {-status} ({signal.strsignal(-status)})"


def run_within(
    seconds: float,
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Answer:
    # Files, since a pipe stays open for as long as any daemon has inherited it.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=environment,
            start_new_session=True,
        )
        wait_until(lambda: process.poll() is not None or cancelled(), seconds)
        status = process.poll()
        if status is None:
            end_session(process)
        return Answer(status, _text_of(output), _text_of(errors))


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def end_session(leader: subprocess.Popen[bytes]) -> None:
    """Ends a session that this process started. mpirun gives ssh, srun and each rank a group of their own."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for member in _members_of_session(leader.pid):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(member, number)
        if wait_until(lambda: not _members_of_session(leader.pid), TERMINATION_SECONDS):
            break
    leader.poll()


def signal_when_orphaned(number: int) -> Callable[[], None]:
    """A `preexec_fn` after which the kernel signals the child when this thread ends, however that comes."""
    prctl = ctypes.CDLL(None).prctl

    def ask_kernel() -> None:
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(number))

    return ask_kernel


def _members_of_session(session: int) -> list[int]:
    members = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(process.name)) == session and not _is_zombie(process):
                members.append(int(process.name))
    return members


def _is_zombie(process: Path) -> bool:
    after_name = (process / "stat").read_bytes().rpartition(b")")[2]
    return after_name.split()[:1] == [b"Z"]


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
