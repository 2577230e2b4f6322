"""Runs on a host as the parent of one rank: binds it, logs it, reports on it, and never lets it linger."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from cluster.console import STDERR, STDOUT, write
from cluster.gpus import cpus_next_to, visible_gpus
from cluster.messages import Kind, Message
from cluster.processes import describe_status, signal_when_orphaned
from cluster.run_folder import OVER, SAVE, AttemptFolder

HEARTBEAT_SECONDS = 2
DRAIN_SECONDS = 5


class Keeper:
    def __init__(self, folder: AttemptFolder, rank: int) -> None:
        self._folder = folder
        self._rank = rank
        self._host = socket.gethostname()
        self._log = os.open(folder.rank_log(rank), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)

    def run(self) -> int:
        process = self._start()
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, lambda received, _: process.send_signal(received))
        self._tell(Kind.ALIVE, self._host)

        # A thread each, so that a slow file system cannot silence the heartbeat.
        _in_background(self._beat)
        _in_background(lambda: self._follow_folder(process))
        copiers = [
            _in_background(lambda: self._copy(process.stdout, self._relay_result)),
            _in_background(lambda: self._copy(process.stderr, self._relay_remark)),
        ]
        status = process.wait()
        for copier in copiers:
            copier.join(DRAIN_SECONDS)
        self._tell(Kind.ENDED, str(status))
        self._note(f"ended with {describe_status(status)}")
        return status if status >= 0 else 128 - status

    def _start(self) -> subprocess.Popen[bytes]:
        orders = self._folder.orders()
        self._note(f"rank {self._rank} on {self._host}")
        if orders.bind_to_gpus:
            self._bind_to_gpu()
        # In a session of its own it gets each signal once: mpirun signals the keeper's whole group.
        return subprocess.Popen(
            orders.command,
            cwd=orders.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=signal_when_orphaned(signal.SIGKILL),
        )

    def _bind_to_gpu(self) -> None:
        """Memory follows, as pages come from the node of the CPU that first touches them."""
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        gpus = visible_gpus()
        if not gpus:
            return
        # The program's own choice. The other GPUs stay visible, for NCCL's direct copies.
        gpu = gpus[int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"]) % len(gpus)]
        cpus = cpus_next_to(gpu) & os.sched_getaffinity(0)
        if cpus:
            os.sched_setaffinity(0, cpus)
            self._note(f"bound to the CPUs next to GPU {gpu.index}: {','.join(map(str, sorted(cpus)))}")
        else:
            self._note(f"not bound: no CPU of this job is known to be next to GPU {gpu.index}")

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self._tell(Kind.ALIVE, self._host)

    def _follow_folder(self, process: subprocess.Popen[bytes]) -> None:
        """Behind a cut link a rank would keep its GPU, and perhaps the lease of the run's folder."""
        while not self._folder.is_marked(OVER):
            if self._folder.is_marked(SAVE):
                process.send_signal(signal.SIGUSR1)
            time.sleep(HEARTBEAT_SECONDS)
        process.kill()

    def _copy(self, stream: IO[bytes] | None, relay: Callable[[bytes], None]) -> None:
        for line in stream or ():
            write(self._log, line)
            relay(line)

    def _relay_result(self, line: bytes) -> None:
        write(STDOUT, line)

    def _relay_remark(self, line: bytes) -> None:
        self._tell(Kind.PRINTED, line.decode(errors="replace").rstrip("\n"))

    def _tell(self, kind: Kind, text: str) -> None:
        write(STDERR, Message(self._rank, kind, text).encode())

    def _note(self, text: str) -> None:
        write(self._log, f"launch: {text}\n".encode())


def _in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def main() -> None:
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    try:
        status = Keeper(AttemptFolder(Path(sys.argv[1])), rank).run()
    except OSError as error:
        sys.exit(f"rank {rank} cannot start on {socket.gethostname()}: {error}")
    # The interpreter's clean-up could wait for a thread that is stuck in a read.
    os._exit(status)


if __name__ == "__main__":
    main()
