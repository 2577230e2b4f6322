"""GPUs and the CPUs next to them, with a made-up nvidia-smi and sysfs."""

import os
import subprocess

import pytest
from harness import MINIMAL, placements_of

from cluster import gpus

LISTING = """printf '%s\\n' '0, GPU-aa11, 00000000:1B:00.0' '1, GPU-bb22, 00010000:9C:00.0'"""


def make_sysfs(folder, first, second):
    for address, cpus in (("0000:1b:00.0", first), ("10000:9c:00.0", second)):
        (folder / address).mkdir(parents=True)
        (folder / address / "local_cpulist").write_text(f"{cpus}\n")
    return folder


@pytest.fixture
def two_gpus(shell, monkeypatch):
    shell.install("nvidia-smi", LISTING)
    shell.environment.pop("CUDA_VISIBLE_DEVICES", None)
    monkeypatch.setenv("PATH", shell.environment["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("choice", "indices"),
    [("1,0", ["1", "0"]), ("GPU-bb", ["1"]), ("0,7,1", ["0"]), ("", []), ("-1", []), ("MIG-cc", ["MIG-cc"])],
)
def test_visible_gpus_are_those_of_cuda(monkeypatch, choice, indices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", choice)
    assert [gpu.index for gpu in gpus.visible_gpus()] == indices


@pytest.mark.usefixtures("two_gpus")
def test_the_kernel_says_which_cpus_are_next_to_a_gpu(tmp_path):
    sysfs = make_sysfs(tmp_path / "devices", "0-2,8", "4")
    assert [gpus.cpus_next_to(gpu, sysfs) for gpu in gpus.visible_gpus()] == [{0, 1, 2, 8}, {4}]
    assert gpus.cpus_next_to(gpus.visible_gpus()[0], tmp_path) == set()


@pytest.mark.usefixtures("two_gpus")
def test_a_broken_driver_means_no_gpus(shell):
    shell.install("nvidia-smi", f"{LISTING}; exit 9")
    assert gpus.visible_gpus() == []


@pytest.mark.usefixtures("two_gpus")
def test_each_gpu_gets_a_rank_on_the_cpus_next_to_it(shell, stand_in):
    cpus = sorted(os.sched_getaffinity(0))
    sysfs = make_sysfs(shell.folder / "devices", cpus[-1], cpus[0])
    mount = f'mount --bind "$0" {gpus.PCI_DEVICES} && exec "$@"'
    shell.prefix = ["unshare", "--mount", "sh", "-c", mount, str(sysfs)]
    if len(cpus) < 2 or subprocess.run([*shell.prefix, "true"], check=False).returncode != 0:
        pytest.skip("needs two CPUs, and the right to make a mount namespace")
    # Open MPI is not to read the made-up devices.
    shell.environment["HWLOC_COMPONENTS"] = "-pci,-linuxio"
    stand_in.does('echo $CUDA_DEVICE_ORDER $(grep Cpus_allowed_list /proc/$$/status) >"$run/cpus-$rank"')

    shell.launch(MINIMAL).ends_with(0)

    assert (shell.run / "cpus-0").read_text() == f"PCI_BUS_ID Cpus_allowed_list: {cpus[-1]}\n"
    assert (shell.run / "cpus-1").read_text() == f"PCI_BUS_ID Cpus_allowed_list: {cpus[0]}\n"


@pytest.mark.usefixtures("two_gpus")
def test_a_job_on_cpus_takes_no_notice_of_gpus(shell, stand_in):
    stand_in.does("true")
    shell.launch(MINIMAL, "--device=cpu").ends_with(0)
    assert placements_of(shell.run) == [{"localhost": 1}]
    assert "GPU" not in (shell.run / "logs/attempt-1/rank-0.log").read_text()
