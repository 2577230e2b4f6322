"""Saves in the background, increments, retention, damage, and disks that fail."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import RowRun, command_line, shoal, the_error, write_rows
from tables_job import (
    assert_same_bits,
    assert_same_up_to_rounding,
    both,
    contents,
    table,
)

pytest_plugins = ["tables_job"]

FILTERS = both(admit_count=2, evict_after=4, evict_every=3) | table("tag", sketch_bytes=4096)
CHAINS = FILTERS | {"train.checkpoint_every": 2, "checkpoints.increments": 3}


def step_folder(run, step):
    return run.folder / "checkpoints" / f"step-{step}"


def steps_of(run):
    return sorted(int(path.name[5:]) for path in (run.folder / "checkpoints").glob("step-*"))


def described(run, step):
    return json.loads(shoal("inspect", step_folder(run, step), "--json", "--verify").stdout)


def go_back(run, step):
    """As a kill after that step's save would have left it."""
    latest = run.folder / "checkpoints" / "latest"
    latest.unlink()
    latest.symlink_to(f"step-{step}")
    for later in steps_of(run):
        if later > step:
            shutil.rmtree(step_folder(run, later))


def flip_a_weight(shard):
    with h5py.File(shard) as file:
        place = file["tables/id/weights"].id.get_offset()
    data = bytearray(shard.read_bytes())
    data[place] ^= 1
    shard.write_bytes(data)


DAMAGES = {
    "missing": os.unlink,
    "truncated": lambda shard: os.truncate(shard, shard.stat().st_size // 2),
    "flipped": flip_a_weight,
}


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_run_goes_on_from_an_increment_with_the_same_bits(stream_run, device, ranks):
    plain, chained = stream_run(), stream_run()
    plain.go(FILTERS | {"checkpoints.memory_bytes": 0}, ranks=ranks, device=device)
    chained.go(CHAINS, ranks=ranks, device=device)
    assert_same_bits(chained, plain)
    assert [described(chained, step)["bases"] for step in (2, 8, 10, 20)] == [[], [6, 4, 2], [], []]
    go_back(chained, 16)
    chained.go(CHAINS, ranks=ranks, device=device)
    assert_same_bits(chained, plain)


def test_an_increment_loads_on_any_number_of_ranks(stream_run):
    settings = CHAINS | table("tag", sharding="replicated")
    whole, parts = stream_run(), stream_run()
    whole.go(settings)
    for end, back_to, ranks in [(9, 8, 4), (15, 14, 3)]:
        parts.go(settings | {"train.steps": end}, ranks=ranks)
        assert described(parts, back_to)["bases"]
        go_back(parts, back_to)
    parts.go(settings, ranks=2)
    assert_same_up_to_rounding(parts, whole)


def test_an_increment_is_evaluated_and_exported_as_a_full_checkpoint_is(stream_run, stream):
    short, chained = stream_run(), stream_run()
    short.go(FILTERS | {"train.steps": 8})
    chained.go(CHAINS)
    assert described(chained, 8)["tables"] == described(short, 8)["tables"]
    results = []
    for run in (short, chained):
        model = run.folder / "model.h5"
        shoal("export", step_folder(run, 8), model, "--precision", "fp32")
        scores = shoal("eval", step_folder(run, 8), "--set", f"data.test={stream}", "--device", "cpu")
        results.append((scores.stdout, shoal("predict", model, stream, "--device", "cpu").stdout))
    assert results[0] == results[1]


def test_an_increment_holds_the_changes_alone_and_a_run_ends_with_a_full_one(tmp_path):
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "ids.csv", [(key % 2, key) for key in range(160)]))
    settings = ["train.shuffle=false", "train.checkpoint_every=3", "checkpoints.increments=9"]
    run.train(*settings, "tables.id.evict_after=4", "tables.id.evict_every=6")
    with h5py.File(step_folder(run, 6) / "step-6-rank-0.h5") as shard:
        assert sorted(shard["tables/id/ids"]) == list(range(48, 96))
        assert list(shard["removed/id/rows"]) == list(range(16))
    with h5py.File(step_folder(run, 6) / "checkpoint.h5") as manifest:
        assert (manifest.attrs["format_version"], "tables" in manifest) == (3, False)
    assert sorted(run.by_id("counts")) == list(range(16, 160))

    go_back(run, 6)
    run.resume(*settings, "tables.id.evict_after=4", "train.steps=6")
    assert sorted(run.by_id("counts")) == list(range(16, 96))


def test_an_increment_without_its_own_base_is_refused(stream_run):
    run, other = stream_run(), stream_run()
    run.go(CHAINS)
    other.go(CHAINS | {"optimizer.learning_rate": 0.01})
    shutil.rmtree(step_folder(run, 4))
    assert "step-4: this is missing" in the_error(shoal("inspect", step_folder(run, 8), status=2))
    shutil.copytree(step_folder(other, 4), step_folder(run, 4))
    assert "step-4: this is not the" in the_error(shoal("inspect", step_folder(run, 8), status=2))


def test_retention_keeps_the_last_ones_with_their_bases_and_what_is_linked(stream_run):
    run = stream_run()
    settings = CHAINS | {"checkpoints.keep": 2}
    run.go(settings | {"train.steps": 7}, ranks=2)
    assert steps_of(run) == [2, 4, 6, 7]
    (run.folder / "checkpoints" / "mine").symlink_to("step-4")
    run.go(settings)
    assert steps_of(run) == [2, 4, 16, 18, 20]
    assert [described(run, step)["bases"] for step in (4, 18)] == [[2], [16]]


def test_retention_keeps_a_spare_where_the_last_ones_share_a_base(stream_run):
    run = stream_run()
    settings = CHAINS | table("id", max_rows=40, evict_after=100) | {"checkpoints.keep": 2}
    message = the_error(run.go(settings | {"train.checkpoint_every": 1}, status=1, ranks=2))
    assert "step 7 is intact" in message
    assert steps_of(run) == [1, 5, 6, 7]


def test_retention_keeps_the_best(stream_run, stream):
    run = stream_run()
    stopping = {"early_stopping.metric": "auc", "early_stopping.min_change": 1, "early_stopping.patience": 3}
    run.go(CHAINS | stopping | {"checkpoints.keep": 1, "eval.every": 4, "data.validation": str(stream)})
    assert steps_of(run) == [4, 16]
    assert contents(run)["tables/id/last_seen"].max() == 4
    assert described(run, 16)["bases"] == []


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_resume_falls_back_to_the_newest_good_checkpoint(stream_run, damage):
    whole, run = stream_run(), stream_run()
    whole.go(CHAINS, ranks=2)
    run.go(CHAINS, ranks=2)
    go_back(run, 16)
    shard = step_folder(run, 14) / "step-14-rank-1.h5"
    DAMAGES[damage](shard)
    assert str(shard) in the_error(shoal("inspect", run.folder, "--verify", status=2))
    assert str(shard) in the_error(shoal("eval", run.folder, "--set", f"data.test={run.data}", status=2))

    done = run.go(CHAINS, ranks=2)
    warnings = [line for line in done.stderr.splitlines() if "falling back" in line]
    assert [(str(shard) in line, line[-7:]) for line in warnings] == [(True, "step-12")]
    assert "resuming after step 12" in done.stderr
    assert_same_bits(run, whole)
    set_aside = sorted(path.name for path in (run.folder / "checkpoints").glob("damaged-*"))
    assert set_aside == ["damaged-step-14", "damaged-step-16"]


def test_a_lost_latest_step_is_named(stream_run):
    run = stream_run()
    run.go(CHAINS)
    shutil.rmtree(step_folder(run, 20))
    (step_folder(run, 18) / "step-18-rank-0.h5").unlink()
    report = run.go(CHAINS).stderr
    assert all(words in report for words in ("step-20: cannot open", "step-18-rank-0.h5", "after step 16"))


def test_a_shard_that_the_system_will_not_read_is_no_reason_to_fall_back(stream_run):
    run = stream_run()
    run.go(CHAINS)
    shard = step_folder(run, 20) / "step-20-rank-0.h5"
    shard.unlink()
    shard.symlink_to(shard.name)
    before = run.files()
    assert f"{shard}: cannot read the file: Too many levels" in the_error(run.go(CHAINS, status=1))
    assert run.files() == before


def test_a_kill_while_a_step_is_replaced_is_undone(stream_run):
    run = stream_run()
    run.go(CHAINS | {"train.steps": 5})
    checkpoints = run.folder / "checkpoints"
    step_folder(run, 5).rename(checkpoints / ".tmp-twin")
    (checkpoints / "latest").unlink()
    (checkpoints / "latest").symlink_to(".tmp-twin")
    assert "resuming after step 5" in run.go(CHAINS | {"train.steps": 6}).stderr
    assert steps_of(run) == [2, 4, 5, 6]


def test_with_no_good_checkpoint_nothing_is_touched(stream_run):
    run = stream_run()
    run.go(CHAINS | {"train.steps": 5})
    flip_a_weight(step_folder(run, 2) / "step-2-rank-0.h5")
    (step_folder(run, 5) / "checkpoint.h5").write_bytes(b"")
    before = run.files()
    message = the_error(run.go(CHAINS, status=2))
    assert "step-5/checkpoint.h5" in message
    assert "no older checkpoint" in message
    assert run.files() == before


@pytest.fixture
def wide_run(tmp_path):
    """Its table gains 3 MB a step."""
    rows = [(key % 2, random.Random(key).getrandbits(60)) for key in range(4000)]
    run = RowRun(tmp_path / "disk" / "run", write_rows(tmp_path / "ids.csv", rows))
    run.settings = ["tables.id.dim=1024", "train.batch_size=250", "train.shuffle=false"]
    return run


def bytes_read_by_ranks(arguments, ranks):
    launcher, command = command_line(ranks=ranks)[:-1], command_line(*arguments)
    counting = ["sh", "-c", '"$@" >/dev/null && grep rchar /proc/$$/io', "-"]
    lines = subprocess.check_output([*launcher, *counting, *command], text=True, timeout=200).splitlines()
    return sum(int(line.split()[1]) for line in lines)


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="this system does not count what is read")
def test_other_ranks_read_each_byte_about_once(wide_run):
    read = []
    for steps in (1, 16):
        wide_run.resume(*wide_run.settings, f"train.steps={steps}", ranks=2)
        size = sum(path.stat().st_size for path in step_folder(wide_run, steps).iterdir())
        again = wide_run.arguments(*wide_run.settings, f"train.steps={steps}", flags=["--resume"])
        read.append((bytes_read_by_ranks(again, 3), size))
    more_read, more_bytes = np.subtract(read[1], read[0])
    assert more_read == pytest.approx(more_bytes, rel=0.1)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mounting = ["mount", "-t", "tmpfs", "-o", "size=20m", "none", folder]
    if subprocess.run(mounting, capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot mount a small disk")
    yield lambda option: subprocess.run(["mount", "-o", f"remount,{option}", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_full_or_read_only_disk_is_named_and_loses_nothing(wide_run, small_disk, ranks):
    settings = [*wide_run.settings, "train.checkpoint_every=2", "train.steps=6"]
    message = the_error(wide_run.resume(*settings, ranks=ranks, status=1))
    assert all(part in message for part in (".tmp-step-6/step-6-rank-", "No space", "step 4 is intact"))
    assert sorted(path.name for path in (wide_run.folder / "checkpoints").iterdir()) == [
        "latest",
        "step-2",
        "step-4",
    ]
    small_disk("ro")
    message = the_error(wide_run.resume(*settings, ranks=ranks, status=2))
    assert f"{wide_run.folder}/.lock: cannot write: Read-only" in message
    assert described(wide_run, 4)["tables"]["id"]["rows"] == 1000
    small_disk("rw,size=60m")
    wide_run.resume(*settings, ranks=ranks)
    assert len(wide_run.by_id("counts")) == 1500
