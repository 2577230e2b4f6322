"""Runs on a host, and prints whether it can take part in a run."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from cluster.gpus import visible_gpus


@dataclass(frozen=True)
class Findings:
    obstacle: str | None = None
    gpus: int = 0
    cpus: int = 0


def find_obstacle(program: str, logs: str, directory: str) -> str | None:
    if not os.access(program, os.X_OK):
        return f"it cannot run {program}"
    if not os.access(logs, os.W_OK):
        return f"it cannot write to {logs}"
    if not Path(directory).is_dir():
        return f"it lacks the working directory {directory}"
    return None


def main() -> None:
    findings = Findings(find_obstacle(*sys.argv[1:]), len(visible_gpus()), len(os.sched_getaffinity(0)))
    print(json.dumps(asdict(findings)))


if __name__ == "__main__":
    main()
