"""The installed `shoal` command."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PLANTED_LOG, train_arguments
from surroundings import (
    BUILD,
    CHECKOUT,
    MPIRUN,
    VERSION,
    is_ours,
    libraries_of,
    run,
    user_environment,
    without_highway,
)

each_way = pytest.mark.parametrize("install", ["prefix", "wheel", "git"], indirect=True)
each_layout = pytest.mark.parametrize("install", ["prefix", "wheel"], indirect=True)


@each_way
def test_trains_the_quickstart_on_two_ranks(install, events, tmp_path):
    run(
        MPIRUN,
        "-n",
        2,
        install.command,
        *train_arguments(install, events, tmp_path / "run", "train.epochs=10"),
    )
    run(sys.executable, PLANTED_LOG, "compare", events, tmp_path / "run" / "metrics.jsonl")
    # Two processes that each ran alone would have written one shard.
    assert len(list((tmp_path / "run" / "checkpoints" / "latest").glob("*.h5"))) == 3


@each_way
def test_needs_neither_the_checkout_nor_the_build_folder(install):
    libraries = libraries_of(install.prefix / "libexec" / "shoal")
    assert libraries["libshoal.so"].samefile(install.prefix / "lib" / "libshoal.so")
    assert [file for file in libraries.values() if is_ours(file)] == []
    assert [file for file in install.prefix.rglob("*") if file.is_symlink()] == []
    for file in (install.prefix / "lib" / "cmake").rglob("*.cmake"):
        assert str(BUILD) not in file.read_text()
        assert str(CHECKOUT) not in file.read_text()


@each_way
def test_searches_only_lasting_folders_for_libraries(install):
    """Anyone could put a library in the working directory, or in a temporary folder that pip has removed."""
    for file in ["bin/shoal", "libexec/shoal", *install.prefix.rglob("*.so")]:
        (path,) = re.findall(r"path: \[(.*)\]", run("readelf", "--dynamic", install.prefix / file).stdout)
        for folder in path.split(":"):
            assert folder.startswith("$ORIGIN/") or (folder.startswith("/") and Path(folder).is_dir()), path


@each_layout
def test_reads_parquet(install, tmp_path):
    pq.write_table(pa.table({"label": [0, 1] * 8, "id": range(16)}), tmp_path / "rows.parquet")
    data = f"data.train={tmp_path / 'rows.parquet'}"
    run(install.command, "train", install.examples / "minimal.toml", "--set", data, "--out", tmp_path / "run")


@each_layout
def test_gives_the_exit_status_of_bad_input(install):
    assert (
        "no such.toml" in run(install.command, "train", "no such.toml", "--out", "nowhere", status=2).stderr
    )


@each_layout
def test_runs_through_a_link(install, tmp_path):
    (tmp_path / "link").symlink_to(install.command)
    assert VERSION in run(tmp_path / "link", "--version").stdout


@each_layout
def test_becomes_the_program_and_saves_on_a_signal(install, events, tmp_path):
    arguments = train_arguments(install, events, tmp_path / "run", "train.epochs=1000", "train.log_every=1")
    metrics = tmp_path / "run" / "metrics.jsonl"
    with subprocess.Popen([install.command, *arguments], env=user_environment()) as process:
        try:
            while not (metrics.exists() and metrics.read_text()):
                assert process.poll() is None
                time.sleep(0.05)
            assert Path(f"/proc/{process.pid}/exe").samefile(install.prefix / "libexec" / "shoal")
            process.send_signal(signal.SIGUSR1)
            assert process.wait(timeout=120) == 75
        finally:
            process.kill()
    assert (tmp_path / "run" / "checkpoints" / "latest" / "checkpoint.h5").exists()


@each_layout
def test_ends_on_a_closed_pipe_as_the_program_does(install):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([install.command, "--help"], stdout=writing, env=user_environment(), check=False)
    os.close(writing)
    assert done.returncode == -signal.SIGPIPE


@each_layout
def test_names_a_missing_library_and_its_package(install, tmp_path):
    done = run(*without_highway(install, tmp_path / "overlay"), install.command, "--version", status=1)
    assert done.stderr == (
        "shoal: error: cannot find these libraries:\n"
        "  libhwy.so.1: Debian and Ubuntu have it in the package libhwy1\n"
    )
