"""The Slurm allocation that this process runs in."""

from __future__ import annotations

import os
import re
import shutil

from cluster.console import BadInputError, say
from cluster.hosts import Host
from cluster.processes import run_within

PATIENCE_SECONDS = 60


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def allocated_hosts() -> list[Host]:
    """Each node has a slot for each of its tasks."""
    nodes = _variable("SLURM_JOB_NODELIST")
    listing = run_within(PATIENCE_SECONDS, [_scontrol(), "show", "hostnames", nodes])
    if listing.status != 0:
        raise BadInputError(f"scontrol cannot list the nodes {nodes}: {listing.complaint()}")
    names = listing.output.split()
    tasks = _tasks_of_nodes(_variable("SLURM_TASKS_PER_NODE"))
    if len(tasks) != len(names):
        raise BadInputError(
            f"SLURM_JOB_NODELIST has {len(names)} nodes, but SLURM_TASKS_PER_NODE has {len(tasks)}"
        )
    return [Host(name, count) for name, count in zip(names, tasks)]


def requeue() -> None:
    say(f"requeueing job {job_id()}")
    answer = run_within(PATIENCE_SECONDS, [_scontrol(), "requeue", _variable("SLURM_JOB_ID")])
    # Slurm signals the whole job as soon as it agrees, which may end scontrol before it has heard so.
    if answer.status is None or answer.status > 0:
        say(f"error: the job was not requeued: {answer.complaint()}")


def _tasks_of_nodes(text: str) -> list[int]:
    """`8(x2),4` is [8, 8, 4]."""
    tasks = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]+)(?:\(x([0-9]+)\))?", part)
        if not match:
            raise BadInputError(f"cannot read SLURM_TASKS_PER_NODE={text}")
        tasks += [int(match[1])] * int(match[2] or 1)
    return tasks


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise BadInputError(f"SLURM_JOB_ID is set, but {name} is not; run this under sbatch or salloc")
    return os.environ[name]


def _scontrol() -> str:
    path = shutil.which("scontrol")
    if path is None:
        raise BadInputError("SLURM_JOB_ID is set, but scontrol is not on the PATH")
    return path
