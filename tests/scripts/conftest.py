"""Runs the cluster scripts as users do. SHOAL names the program, and MPIRUN the launcher."""

import os
import random
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
pytest.register_assert_rewrite("harness", "namespaces", "private_slurm")

from harness import Shell, StandIn  # noqa: E402
from namespaces import Network, network_obstacle  # noqa: E402


@pytest.fixture(scope="session")
def clicks(tmp_path_factory):
    generator = random.Random(1)
    ids = [generator.randrange(50) for _ in range(2000)]
    rows = [f"{int(generator.random() < 0.2 + 0.6 * (key % 2))},{key}\n" for key in ids]
    path = tmp_path_factory.mktemp("data") / "clicks.csv"
    path.write_text("label,id\n" + "".join(rows))
    return path


@pytest.fixture
def shell(tmp_path):
    """Outside any allocation that the tests themselves may run in."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    # Otherwise mpirun sleeps for two seconds after every failure.
    environment["OMPI_MCA_odls_base_sigkill_timeout"] = "0"
    shell = Shell(tmp_path, environment)
    yield shell
    shell.close()


@pytest.fixture
def stand_in(shell):
    return StandIn(shell)


@pytest.fixture
def network(shell):
    if obstacle := network_obstacle():
        pytest.skip(f"cannot make network namespaces: {obstacle}")
    network = Network(shell.folder / "network")
    try:
        network.build()
        network.log_in(shell)
        yield network
    finally:
        shell.close()
        network.remove()
