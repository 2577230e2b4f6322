"""Host files and Slurm's allocations."""

import os

import pytest
from harness import write_program

from cluster import mpirun, slurm
from cluster.console import BadInputError
from cluster.hosts import Host, read_host_file


def read(tmp_path, content):
    (tmp_path / "hosts").write_bytes(content)
    return read_host_file(tmp_path / "hosts")


@pytest.mark.parametrize(
    "content",
    [
        b"a slots=2\nb.example slots=4\n10.0.0.3\n",
        b"\xef\xbb\xbfa slots=2\r\nb.example slots=4\r\n10.0.0.3",
        "a slots=2\r\nb.example slots=4\r\n10.0.0.3\r\n".encode("utf-16"),
        b"# caf\xe9\n\n  a:2  # new\n\tb.example\tslots = 4 max-slots=8\n10.0.0.3 \n\n",
        b"a\nb.example:3\na\nb.example\n10.0.0.3\n",
        b"a max_slots=2\rb.example:4\r10.0.0.3\r",
    ],
)
def test_a_host_file_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [Host("a", 2), Host("b.example", 4), Host("10.0.0.3")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-v", "'-v' is not a host name"),
        ("a;b", "'a;b' is not a host name"),
        ("a,b", "'a,b' is not a host name"),
        ("me@a", "names a user"),
        ("a b", "found 'b'"),
        ("a slot=2", "found 'slot=2'"),
        ("a slots=0", "not '0'"),
        ("a:two", "not 'two'"),
        ("a:", "not ''"),
        ("a:2 slots=3", "given twice"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(BadInputError, match=f"hosts:2: .*{cause}"):
        read(tmp_path, f"good\n{line}\n".encode())


def test_a_host_file_must_exist_and_name_a_host(tmp_path):
    with pytest.raises(BadInputError, match=r"cannot read the host file .*absent: No such file"):
        read_host_file(tmp_path / "absent")
    with pytest.raises(BadInputError, match="names no host"):
        read(tmp_path, b"# none yet\n")


@pytest.fixture
def allocation(tmp_path, monkeypatch):
    write_program(tmp_path / "scontrol", """[ "$*" = 'show hostnames n[1-3]' ] && printf 'n1\\nn2\\nn3\\n'""")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-3]")
    monkeypatch.setenv("SLURM_TASKS_PER_NODE", "8(x2),4")


@pytest.mark.usefixtures("allocation")
def test_an_allocation_has_a_slot_for_each_task():
    assert slurm.allocated_hosts() == [Host("n1", 8), Host("n2", 8), Host("n3", 4)]


@pytest.mark.usefixtures("allocation")
@pytest.mark.parametrize(("tasks", "cause"), [("8,4", "has 3 nodes"), ("8x3", "cannot read"), ("", "is not")])
def test_an_allocation_that_makes_no_sense_is_refused(monkeypatch, tasks, cause):
    monkeypatch.setenv("SLURM_TASKS_PER_NODE", tasks)
    with pytest.raises(BadInputError, match=cause):
        slurm.allocated_hosts()


@pytest.mark.usefixtures("allocation")
def test_under_slurm_each_node_keeps_the_gpus_that_it_was_given(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert "CUDA_VISIBLE_DEVICES" not in mpirun.environment().get(mpirun.FORWARDED_LIST, "")
    monkeypatch.delenv("SLURM_JOB_ID")
    assert "CUDA_VISIBLE_DEVICES" in mpirun.environment()[mpirun.FORWARDED_LIST]
