"""The GPUs of this host, and the CPUs next to each."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cluster.processes import run_within

PCI_DEVICES = Path("/sys/bus/pci/devices")
QUERY = ["--query-gpu=index,uuid,pci.bus_id", "--format=csv,noheader"]
PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    bus_id: str = ""  # Empty for a MIG instance, whose card is not known.


def visible_gpus() -> list[Gpu]:
    """In the order that CUDA gives them under CUDA_DEVICE_ORDER=PCI_BUS_ID."""
    installed = _installed_gpus()
    choice = os.environ.get("CUDA_VISIBLE_DEVICES")
    if choice is None or not installed:
        return installed
    visible = []
    for name in choice.split(","):
        gpu = _find(installed, name.strip())
        if gpu is None:
            break  # CUDA too stops at the first name that it does not know.
        visible.append(gpu)
    return visible


def cpus_next_to(gpu: Gpu, devices: Path = PCI_DEVICES) -> set[int]:
    """Those of its NUMA node. Empty if the kernel does not say."""
    # nvidia-smi writes the domain with eight digits, and the kernel with four or more.
    domain, _, slot = gpu.bus_id.lower().partition(":")
    try:
        cpu_list = (devices / f"{int(domain, 16):04x}:{slot}" / "local_cpulist").read_text()
        return _parse_cpu_list(cpu_list)
    except (OSError, ValueError):
        return set()


def _installed_gpus() -> list[Gpu]:
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    answer = run_within(PATIENCE_SECONDS, [program, *QUERY])
    if answer.status != 0:
        return []
    gpus = []
    for line in answer.output.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) == 3 and cells[0].isdigit():
            gpus.append(Gpu(*cells))
    return gpus


def _find(installed: list[Gpu], name: str) -> Gpu | None:
    if name.startswith("MIG-"):
        return Gpu(index=name, uuid=name)
    for gpu in installed:
        if name == gpu.index or (name.startswith("GPU-") and gpu.uuid.startswith(name)):
            return gpu
    return None


def _parse_cpu_list(text: str) -> set[int]:
    cpus: set[int] = set()
    for part in text.strip().split(","):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus
