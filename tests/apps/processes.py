"""Jobs that go on while a test does something to them."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from conftest import command_line


class Running:
    """Ended, with all its ranks, when the block is left."""

    def __init__(self, arguments, ranks=None):
        self.count = ranks
        self.process = subprocess.Popen(
            command_line(*arguments, ranks=ranks), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for pid in [*self.ranks().values(), self.process.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.communicate()

    def ranks(self):
        """Process numbers by rank."""
        if not self.count:
            return {0: self.process.pid}
        found = {}
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError, KeyError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    entries = status.with_name("environ").read_bytes().split(b"\0")
                    environment = dict(entry.partition(b"=")[::2] for entry in entries)
                    found[int(environment[b"OMPI_COMM_WORLD_RANK"])] = int(status.parent.name)
        return found

    def until(self, condition):
        """False if the job ends first."""
        deadline = time.monotonic() + 200
        while not condition():
            if self.process.poll() is not None:
                return False
            assert time.monotonic() < deadline
            time.sleep(0.001)
        return True

    def end(self):
        stdout, stderr = self.process.communicate(timeout=200)
        return subprocess.CompletedProcess(self.process.args, self.process.returncode, stdout, stderr)


def logged_steps(run):
    """Of a run that logs every step, and may be writing."""
    log = run.folder / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0
