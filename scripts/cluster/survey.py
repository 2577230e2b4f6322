"""Finds out which hosts can take part in a run, and with how many ranks."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cluster import mpirun
from cluster.console import say
from cluster.hosts import Host
from cluster.probe import Findings
from cluster.processes import run_within
from cluster.stop_request import StopRequest
from cluster.training import Training

PATIENCE_SECONDS = 45
PROBES_AT_ONCE = 32


@dataclass(frozen=True)
class ReadyHost:
    name: str
    slots: int
    gpus: int  # That the job will use.
    cpus: int


def survey(hosts: Sequence[Host], training: Training, stop: StopRequest, had_gpus: bool) -> list[ReadyHost]:
    with ThreadPoolExecutor(PROBES_AT_ONCE) as pool:
        all_findings = list(pool.map(lambda host: _probe(host, training, stop), hosts))
    if stop.is_made():
        return []

    has_gpus = any(findings.gpus for findings in all_findings)
    uses_gpus = had_gpus or (has_gpus and training.device != "cpu")
    ready = []
    for host, findings in zip(hosts, all_findings):
        obstacle = findings.obstacle
        if obstacle is None and uses_gpus and findings.gpus == 0:
            # One such rank would move the whole job to CPUs.
            obstacle = "nvidia-smi shows no GPU there"
        if obstacle is None:
            gpus = findings.gpus if uses_gpus else 0
            ready.append(ReadyHost(host.name, host.slots or gpus or 1, gpus, findings.cpus))
        else:
            say(f"leaving out {host.name}: {obstacle}")
    return ready


def _probe(host: Host, training: Training, stop: StopRequest) -> Findings:
    """Through mpirun, so that it takes the way of the ranks: ssh or srun, and the daemon's call back."""
    arguments = [str(training.program), str(training.folder.logs), str(Path.cwd())]
    command = mpirun.command({host.name: 1}, "probe", arguments, unbound=True)
    # Several mpiruns that share a temporary folder race to make and remove it.
    with tempfile.TemporaryDirectory() as scratch:
        environment = mpirun.environment() | {"TMPDIR": scratch}
        answer = run_within(PATIENCE_SECONDS, command, environment, stop.is_made)
    # A login script may have printed something too.
    for line in answer.output.splitlines():
        if answer.status == 0 and line.startswith('{"obstacle"'):
            return Findings(**json.loads(line))
    return Findings(obstacle=answer.complaint())
