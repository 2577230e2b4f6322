"""The command line and the environment of Open MPI's mpirun."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from cluster import slurm
from cluster.console import BadInputError

SCRIPTS = Path(__file__).resolve().parents[1]
# ssh starts the far ranks with a bare environment. Open MPI sends its own variables.
FORWARDED = re.compile(
    r"(CUDA|NCCL|OMP|GOMP|UCX|FI|HDF5|OPENBLAS|SHOAL)_\w+|LD_LIBRARY_PATH|XDG_CACHE_HOME", re.ASCII
)
FORWARDED_LIST = "OMPI_MCA_mca_base_env_list"
BINDING_POLICY = "OMPI_MCA_hwloc_base_binding_policy"
MAPPING_POLICY = "OMPI_MCA_rmaps_base_mapping_policy"


def command(
    ranks_of_hosts: Mapping[str, int], module: str, arguments: Sequence[str], unbound: bool
) -> list[str]:
    """Runs a module of this package once for each rank."""
    hosts = ",".join(f"{name}:{ranks}" for name, ranks in ranks_of_hosts.items())
    options = ["-n", str(sum(ranks_of_hosts.values())), "--host", hosts, "--wdir", str(SCRIPTS)]
    if unbound:
        options += ["--bind-to", "none"]
    python = [sys.executable, "-B", "-E", "-S", "-m", f"cluster.{module}"]
    return [program(), *options, *python, *arguments]


def program() -> str:
    """As an absolute path, from which Open MPI finds its daemon on the other hosts."""
    name = os.environ.get("MPIRUN") or "mpirun"
    path = shutil.which(name)
    if path is None:
        raise BadInputError(f"cannot find {name}; put Open MPI on the PATH, or name its mpirun in MPIRUN")
    return str(Path(path).absolute())


def environment(crowded: bool = False) -> dict[str, str]:
    variables = dict(os.environ)
    if crowded:
        # Open MPI takes slots for cores, and would spin on cores that other ranks need.
        variables.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
    names = [name for name in variables if FORWARDED.fullmatch(name)]
    if slurm.job_id():
        # Slurm chooses the GPUs of each node.
        names = [name for name in names if name != "CUDA_VISIBLE_DEVICES"]
        # What is left of a failed step must not hold up the next.
        variables.setdefault("SLURM_OVERLAP", "1")
    if variables.get(FORWARDED_LIST):
        names.append(variables[FORWARDED_LIST])
    if names:
        variables[FORWARDED_LIST] = ";".join(names)
    return variables


def user_chose_binding() -> bool:
    return BINDING_POLICY in os.environ or "pe=" in os.environ.get(MAPPING_POLICY, "").lower()
