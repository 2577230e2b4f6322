import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import command_line, program_with_library, shoal


def examine(done):
    """The result, and its findings' messages by check and status."""
    result = json.loads(done.stdout)
    assert result["ok"] == (done.returncode == 0)
    assert done.stderr.count("shoal: error:") == (0 if result["ok"] else 1)
    assert all(("advice" in finding) == (finding["status"] != "ok") for finding in result["findings"])
    return result, {(each["check"], each["status"]): each["message"] for each in result["findings"]}


def on_two_unlike_ranks(first, second, *arguments):
    """Each of the two is a program, after options of mpirun."""
    words = ["doctor", "--json", "--device", "cpu", *arguments]
    launcher = command_line(ranks=1)[:-1]
    line = [*launcher, *first, *words, ":", "-n", "1", *second, *words]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)


@pytest.fixture
def program():
    return Path(shutil.which(command_line()[0])).resolve()


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_a_sound_machine_passes_and_is_measured(tmp_path, device, ranks):
    done = shoal("doctor", "--json", "--device", device, "--folder", tmp_path, ranks=ranks)
    result, _ = examine(done)
    assert [rank["rank"] for rank in result["ranks"]] == list(range(ranks))
    for rank in result["ranks"]:
        assert rank["host"] == os.uname().nodename
        assert set() < set(rank["cpus"]) <= os.sched_getaffinity(0)
        assert ("bus_id" in rank) == (device == "cuda")
    assert list(tmp_path.iterdir()) == []

    findings = {finding["check"]: finding for finding in result["findings"]}
    assert {"shoal", "mpi", "hosts", "devices", "arithmetic", "folder"} <= findings.keys()
    assert ("nccl" in findings) == (device == "cuda")
    assert ("mpi.collectives" in findings) == (ranks > 1)
    if ranks == 1:
        return
    for fabric in ["mpi", "nccl"] if device == "cuda" else ["mpi"]:
        links = findings[f"{fabric}.within_hosts"]["figures"]
        assert links["pairs"] == ranks * (ranks - 1) / 2
        assert 0 < links["worst_gb_per_s"] <= links["gb_per_s"]
        assert 0 < links["latency_us"] <= links["worst_latency_us"]
        assert findings[f"{fabric}.collectives"]["figures"].keys() == {
            "all_reduce_gb_per_s",
            "all_to_all_gb_per_s",
        }
        assert f"{fabric}.across_hosts" not in findings
        assert done.stderr.count(f"shoal doctor: timing {fabric.upper()}'s links") == 1
    if device == "cuda":
        assert any(name in findings["nccl.transport"]["message"] for name in ("P2P", "SHM", "NET/"))


def test_alone_it_prints_findings_and_names_its_steps():
    done = shoal("doctor", "--device", "cpu", env=os.environ | {"OMP_NUM_THREADS": "1"})
    lines = [line.split() for line in done.stdout.splitlines()]
    assert [words[1] for words in lines if words[0] == "ok"] == [
        "shoal",
        "mpi",
        "hosts",
        "devices",
        "arithmetic",
    ]
    assert done.stdout.endswith("All checks passed.\n")
    assert done.stderr.splitlines()[-1] == "shoal doctor: computing on each device"


def test_checks_go_on_after_a_missing_gpu_and_a_missing_folder(tmp_path):
    arguments = ["doctor", "--json", "--device", "cuda", "--folder", tmp_path / "absent"]
    done = shoal(*arguments, ranks=2, status=1, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    _, messages = examine(done)
    assert "no GPU can be used" in messages["devices", "failed"]
    assert "absent: cannot write there" in messages["folder", "failed"]
    assert ("mpi.collectives", "ok") in messages
    assert "shoal: error: 2 checks failed: devices, folder" in done.stderr


def test_a_folder_that_is_not_shared_fails(tmp_path, program):
    homes = [tmp_path / "first", tmp_path / "second"]
    for home in homes:
        (home / "runs").mkdir(parents=True)
    done = on_two_unlike_ranks(*(["-wdir", home, program] for home in homes), "--folder", "runs")
    assert examine(done)[1]["folder", "failed"] == "runs does not show what rank 0 has put there (rank 1)"
    assert [list((home / "runs").iterdir()) for home in homes] == [[], []]


def test_ranks_with_another_build_are_named(tmp_path, program):
    other = Path(shutil.copy(program, tmp_path))
    with other.open("ab") as file:
        file.write(b"\0")
    _, messages = examine(on_two_unlike_ranks([program], [other]))
    assert messages["shoal", "warning"].endswith("(rank 1)")


def test_ranks_with_another_library_are_named(tmp_path, program):
    other = program_with_library(tmp_path, lambda library: library + b"\0")
    _, messages = examine(on_two_unlike_ranks([program], [other]))
    assert messages["shoal", "warning"].endswith("(rank 1)")


def test_processes_that_did_not_join_one_job_fail():
    done = shoal("doctor", "--json", status=1, env=os.environ | {"SLURM_STEP_NUM_TASKS": "4"})
    assert "started 4 processes, but this one is alone" in examine(done)[1]["mpi", "failed"]
