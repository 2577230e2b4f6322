"""Signals, kills, ranks that hang or disagree, and two jobs in one folder."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import RowRun, command_line, program_with_library, shoal, the_error, write_rows
from processes import Running, logged_steps
from tables_job import USUAL, assert_same_bits, both

pytest_plugins = ["tables_job"]

ENDLESS = {"train.steps": 10**9, "train.checkpoint_every": 0}
FILTERS = both(admit_count=2, evict_after=6, evict_every=4)


def start(run, settings, ranks=None, device="cpu"):
    assignments = [f"{key}={json.dumps(value)}" for key, value in (USUAL | settings).items()]
    job = run.data.with_name("job.toml")
    return Running(run.arguments(*assignments, job=job, device=device, flags=["--resume"]), ranks)


def latest_step(run):
    return int((run.folder / "checkpoints" / "latest").readlink().name[5:])


@pytest.mark.parametrize(
    ("ranks", "target", "number"),
    [(None, 0, signal.SIGTERM), (3, "all", signal.SIGUSR1), (2, 1, signal.SIGTERM)],
)
def test_on_a_signal_all_ranks_save_one_step_and_stop(stream_run, device, ranks, target, number):
    run, whole = stream_run(), stream_run()
    settings = FILTERS | {
        "train.log_every": 3,
        "train.checkpoint_every": 7,
        "checkpoints.increments": 2,
    }
    with start(run, settings | {"train.steps": 10**9}, ranks, device) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        for rank, pid in job.ranks().items():
            if target in (rank, "all"):
                os.kill(pid, number)
        done = job.end()
    assert (done.returncode, done.stdout.count("{")) == (75, 0), done.stderr
    assert f"step {latest_step(run)} is saved" in done.stderr
    assert not (run.folder / ".lock").exists()
    settings["train.steps"] = latest_step(run) + 5
    run.go(settings, ranks=ranks, device=device)
    whole.go(settings | {"train.checkpoint_every": 0}, ranks=ranks, device=device)
    assert_same_bits(run, whole)


def test_a_signal_before_the_first_step_ends_the_job_at_once(tmp_path):
    job_file = tmp_path / "job.toml"
    os.mkfifo(job_file)
    with Running(["train", job_file, "--out", tmp_path / "run"]) as job, job_file.open("w"):
        job.process.send_signal(signal.SIGUSR1)
        assert job.end().returncode == 75
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("stopped", [0, 2])
def test_a_stopped_rank_is_named_and_ends_the_job(stream_run, device, stopped):
    run = stream_run()
    timeout = 2 if device == "cpu" else 8
    with start(run, ENDLESS | {"train.timeout": timeout}, 3, device) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        os.kill(job.ranks()[stopped], signal.SIGSTOP)
        done = job.end()
    assert done.returncode == 1
    message = the_error(done)
    assert f"train.timeout = {timeout} s in " in message
    assert "while training (step" in message
    assert f"missing: rank {stopped} on {os.uname().nodename}" in message
    run.go({}, ranks=2)
    assert not (run.folder / ".waiting").exists()


def test_a_job_that_is_suspended_as_a_whole_lives_on(stream_run):
    run = stream_run()
    with start(run, ENDLESS | {"train.timeout": 2}, 2) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        ranks = job.ranks()
        for number, pause in [(signal.SIGSTOP, 2.5), (signal.SIGCONT, 0.3), (signal.SIGUSR1, 0)]:
            for pid in ranks.values():
                os.kill(pid, number)
            time.sleep(pause)
        assert job.end().returncode == 75


def test_a_disk_that_stands_still_ends_the_job(stream_run):
    run = stream_run()
    with start(
        run, {"train.steps": 10**9, "train.checkpoint_every": 300, "train.timeout": 1, "checkpoints.keep": 2}
    ) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        # Retention opens the older steps' manifests, and nobody will write to this one.
        (run.folder / "checkpoints" / "step-0").mkdir()
        os.mkfifo(run.folder / "checkpoints" / "step-0" / "checkpoint.h5")
        (run.folder / "checkpoints" / "kept").symlink_to("step-0")
        done = job.end()
    assert done.returncode == 1
    assert "in the writing of a checkpoint while saving" in the_error(done)


def as_two_ranks(first, second):
    launcher = command_line(ranks=1)[:-1]
    return subprocess.run(
        [*launcher, *map(str, first), ":", *launcher[1:], *map(str, second)],
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.csv", [(key % 2, key % 50) for key in range(200)])


@pytest.mark.parametrize("difference", ["key", "size", "contents", "flag", "version", "folder", None])
def test_ranks_that_disagree_are_refused(tmp_path, rows, difference):
    run, other = RowRun(tmp_path / "run", rows), RowRun(tmp_path / "run", tmp_path / "copy.csv")
    text = rows.read_text()
    other.data.write_text(
        {"size": text + "1,1\n", "contents": text.replace("1,49", "1,48")}.get(difference, text)
    )
    if difference == "folder":
        other.folder = tmp_path / "elsewhere"
    keys = ["optimizer.learning_rate=0.02"] if difference == "key" else ["data.threads=1"]
    second = command_line(*other.arguments(*keys, flags=["--resume"] * (difference == "flag")))
    if difference == "version":
        version = shoal("--version").stdout.split()[1].encode() + b"\0"
        second[0] = program_with_library(
            tmp_path, lambda library: library.replace(version, b"9" + version[1:])
        )
    done = as_two_ranks(command_line(*run.arguments()), second)
    if difference is None:
        assert done.returncode == 0, done.stderr
        return
    expected = {
        "key": "optimizer.learning_rate is 0.02 here, but 0.01 on rank 0",
        "size": f"it has {len(text) + 4} bytes here",
        "contents": "copy.csv is not the file that rank 0 has: its contents differ",
        "flag": "--resume is given here",
        "version": "version is 9.",
        "folder": "all ranks must share one",
    }
    assert done.returncode == 2
    assert the_error(done).startswith("shoal: error: rank 1: ")
    assert expected[difference] in the_error(done)
    assert not list(tmp_path.glob("*/checkpoints/*"))


def test_a_second_job_is_kept_out_of_the_folder(stream_run):
    run = stream_run()
    with start(run, ENDLESS) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        assert f"another job is writing this folder (process {job.process.pid} " in the_error(
            run.go({}, status=2)
        )
        job.process.terminate()
        assert job.end().returncode == 75
    assert [line["step"] for line in run.lines("train")] == list(range(1, latest_step(run) + 1))


def test_a_job_that_has_lost_its_folder_stops_writing(stream_run):
    run = stream_run()
    with start(run, ENDLESS, 2) as job:
        assert job.until(lambda: logged_steps(run) >= 3)
        (run.folder / "new").write_text("another owner\n")
        (run.folder / "new").replace(run.folder / ".lock")
        done = job.end()
    assert done.returncode == 1
    assert "no longer the run's lock" in the_error(done)
    assert (run.folder / ".lock").read_text() == "another owner\n"


def kill_a_rank(run, settings, ranks, device, generator):
    """Returns whether that was during a save, or None if the run ended first."""
    goal = generator.randrange(logged_steps(run) + 1, logged_steps(run) + settings["train.steps"] // 3)
    early = generator.random() < 0.1
    with start(run, settings, ranks, device) as job:
        job.until(lambda: len(job.ranks()) == (ranks or 1))
        victim = generator.choice([*job.ranks().values()] or [None])
        if not early:
            job.until(lambda: logged_steps(run) >= goal)
        time.sleep(generator.random() * (0.6 if early else 0.02))
        saving = any((run.folder / "checkpoints").glob(".tmp-*"))
        if victim and Path(f"/proc/{victim}").exists():
            os.kill(victim, signal.SIGKILL)
        done = job.end()
    assert "falling back" not in done.stderr
    return None if done.returncode == 0 else saving


def test_runs_that_are_killed_again_and_again_end_with_the_same_bits(stream_run, device):
    """SHOAL_KILLS=200 makes this the long trial."""
    wanted = int(os.environ.get("SHOAL_KILLS", "5"))
    generator = random.Random(wanted)
    settings = FILTERS | both(dim=512) | {"train.steps": 120, "train.checkpoint_every": 5}
    settings |= {"checkpoints.increments": 2, "checkpoints.keep": 2}
    kills, wholes = [], {}
    while len(kills) < wanted:
        ranks = generator.choice([2, 3, 4]) if wholes else 3
        if ranks not in wholes:
            wholes[ranks] = stream_run()
            wholes[ranks].go(settings | {"train.checkpoint_every": 0}, ranks=ranks, device=device)
        run = stream_run()
        while (saving := kill_a_rank(run, settings, ranks, device, generator)) is not None:
            kills.append(saving)
        assert_same_bits(run, wholes[ranks])
        shoal("inspect", run.folder, "--verify")
    print(f"{len(kills)} kills, {sum(kills)} of them during a save")
