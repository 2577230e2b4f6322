"""One mpirun, from its start until nothing of it is left on this host."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cluster import messages, mpirun
from cluster.console import BAD_INPUT, DONE, FAILED, STDERR, say, write
from cluster.line_reader import LineReader
from cluster.placement import Placement
from cluster.processes import describe_status, end_session, first_paragraph, signal_when_orphaned, wait_until
from cluster.run_folder import OVER, SAVE, Orders
from cluster.stop_request import StopRequest
from cluster.training import ERROR_PREFIX, Training
from cluster.watch import Watch

TICK_SECONDS = 0.1
LONGEST_TICK_SECONDS = 1
DRAIN_SECONDS = 2


@dataclass(frozen=True)
class Outcome:
    status: int
    cause: str  # Of a failure.


class Attempt:
    def __init__(
        self,
        training: Training,
        placement: Placement,
        stop: StopRequest,
        grace: float,
        take_output: Callable[[bytes], None],
    ) -> None:
        self._training = training
        self._placement = placement
        self._stop = stop
        self._grace = grace
        self._take_output = take_output
        self._watch = Watch(placement.ranks)
        self._now = 0.0
        self._end_of_grace: float | None = None
        self.folder = training.folder.new_attempt()

    def run(self) -> Outcome:
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(self.folder.mpirun_log.open("wb"))
            reader = stack.enter_context(contextlib.closing(LineReader()))
            process = self._start()
            reader.follow(process.stdout, self._take_output)
            reader.follow(process.stderr, lambda line: self._take_remark(line, log.fileno()))
            try:
                status = self._follow(process, reader)
            finally:
                self.folder.mark(OVER)
                # What is heard from now on comes of this clean-up, and is not the cause.
                failure, ranks_status = self._watch.failure, self._watch.status()
                end_session(process)
        if failure is not None and not self._watch.has_heard_error:
            self._show_error_from_logs()
        if status is None:
            return Outcome(ranks_status, failure or "mpirun did not end")
        cause = failure or self._complaint_of_mpirun(status)
        # mpirun also passes on the status of ssh and of its daemons, which must not pass for the program's.
        unconfirmed = (status == DONE and ranks_status != DONE) or (status == BAD_INPUT and failure is None)
        return Outcome(FAILED if unconfirmed else status, cause)

    def _start(self) -> subprocess.Popen[bytes]:
        may_bind = not mpirun.user_chose_binding()
        # Open MPI 5 refuses to bind more ranks than there are cores.
        unbound = may_bind and (self._placement.on_gpus or self._placement.crowded)
        orders = Orders(
            command=self._training.command(),
            directory=str(Path.cwd()),
            ranks_of_hosts=self._placement.ranks_of_hosts,
            bind_to_gpus=may_bind and self._placement.on_gpus,
            from_step=self._training.folder.newest_step(),
        )
        self.folder.begin(orders)
        # In a session of its own, since it answers a Ctrl-C or a SIGTERM by killing the ranks.
        return subprocess.Popen(
            mpirun.command(orders.ranks_of_hosts, "keeper", [str(self.folder.path)], unbound),
            env=mpirun.environment(self._placement.crowded),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=signal_when_orphaned(signal.SIGUSR1),
        )

    def _follow(self, process: subprocess.Popen[bytes], reader: LineReader) -> int | None:
        """Returns mpirun's status, or None once there is no point in waiting for it."""
        while process.poll() is None:
            before = time.monotonic()
            reader.read(TICK_SECONDS)
            # Time in which this process was suspended or blocked is not the ranks' silence.
            self._now += min(time.monotonic() - before, LONGEST_TICK_SECONDS)
            if self._watch.is_over(self._now):
                return None
            if self._stop.is_made() and not self._let_ranks_save(process):
                return None
        wait_until(lambda: not reader.read(0), DRAIN_SECONDS)
        return process.returncode

    def _let_ranks_save(self, process: subprocess.Popen[bytes]) -> bool:
        """Returns whether to wait on."""
        # Before any rank runs, mpirun would drop the signal, and there is nothing to save.
        if not self._watch.has_started() or self._stop.is_urgent():
            return False
        if self._end_of_grace is None:
            say(f"{self._stop.cause()}: the ranks have {self._grace:g} s to save")
            process.send_signal(signal.SIGUSR1)
            self.folder.mark(SAVE)  # Some builds of mpirun do not pass the signal on.
            self._end_of_grace = self._now + self._grace
        if self._now >= self._end_of_grace:
            say(f"warning: the ranks did not end within {self._grace:g} s, and are killed")
            return False
        return True

    def _take_remark(self, line: bytes, mpirun_log: int) -> None:
        message = messages.decode(line)
        if message is None:
            write(mpirun_log, line)
            return
        self._watch.hear(message, self._now)
        if message.kind is messages.Kind.PRINTED:
            write(STDERR, f"{message.text}\n".encode())

    def _show_error_from_logs(self) -> None:
        """One rank speaks for all, and it may be the one that is cut off."""
        for rank in range(self._placement.ranks):
            for line in self.folder.last_lines(rank):
                if line.startswith(ERROR_PREFIX):
                    write(STDERR, f"{line}\n".encode())
                    return

    def _complaint_of_mpirun(self, status: int) -> str:
        ending = f"mpirun ended with {describe_status(status)}"
        with contextlib.suppress(OSError):
            if complaint := first_paragraph(self.folder.mpirun_log.read_text(errors="replace")):
                return f"{ending}: {complaint}"
        return ending
