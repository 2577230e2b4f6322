"""Jobs on files of one example a row."""

import gzip
import json
import os
import random
from collections import Counter

import h5py
import numpy as np
import pytest
from conftest import (
    HSTU,
    MINIMAL,
    RowRun,
    measures_memory,
    near,
    peak_kibibytes_of,
    shoal,
    the_error,
    write_rows,
)

IDS = [0, -1, -(2**63), 2**63 - 1, *range(1, 27)]


def make_rows(count, seed=1):
    """Odd ids are mostly clicked, and some rows have no id."""
    generator = random.Random(seed)
    ids = [generator.choice([*IDS, ""]) for _ in range(count)]
    return [(int(generator.random() < (0.9 if key and key % 2 else 0.1)), key) for key in ids]


def counts_of(rows):
    return Counter(key for _, key in rows if key != "")


ROWS = make_rows(161)
TEST_ROWS = [*make_rows(48, seed=2), (1, 999)]


@pytest.fixture
def clicks(tmp_path):
    return write_rows(tmp_path / "clicks.csv", ROWS)


@pytest.fixture
def held_out(tmp_path):
    return f"data.test={write_rows(tmp_path / 'test.csv', TEST_ROWS)}"


@pytest.fixture
def row_run(tmp_path, clicks):
    runs = []

    def make(data=clicks):
        runs.append(RowRun(tmp_path / f"run{len(runs)}", data))
        return runs[-1]

    return make


def test_the_example_needs_only_a_file(row_run, clicks, held_out):
    run = row_run()
    arguments = ["train", MINIMAL, "--set", f"data.train={clicks}", "--out", run.folder]
    done = shoal(*arguments)
    assert json.loads(done.stdout) == run.lines("train")[-1]
    assert run.lines("test") == []
    assert run.by_id("counts") == counts_of(ROWS)
    with run.checkpoint() as file:
        assert "names" not in file["tables/id"]
    assert shoal(*arguments, "--resume").stdout == done.stdout

    assert "--set data.test=FILE" in the_error(shoal("eval", run.folder, status=2))
    clicks.unlink()
    assert set(json.loads(shoal("eval", run.folder, "--set", held_out).stdout)) >= {"auc", "log_loss"}


def test_the_metrics_are_those_of_the_saved_weights(row_run, held_out, device):
    run = row_run()
    got = json.loads(run.train(held_out, "train.epochs=8", "train.precision=fp32", device=device).stdout)
    assert [got] == run.lines("test")
    with run.checkpoint() as file:
        weight, bias = file["dense/logit.weight"][()], file["dense/logit.bias"][()]
    vectors = run.by_id("weights")
    logits = np.array([(vectors.get(key, np.zeros(8)) @ weight + bias).item() for _, key in TEST_ROWS])
    clicked = np.array([label == 1 for label, _ in TEST_ROWS])
    pairs = np.sign(logits[clicked][:, None] - logits[~clicked])
    assert got["auc"] == pytest.approx((pairs.mean() + 1) / 2)
    assert got["log_loss"] == pytest.approx(np.logaddexp(0, np.where(clicked, -logits, logits)).mean(), 1e-5)
    assert got["auc"] > 0.75


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_any_number_of_ranks_counts_each_row_once(row_run, held_out, ranks):
    """The last batch of both files has one row, so the first rank has a batch more than the others."""
    settings = [held_out, "train.epochs=2", "train.shuffle_window=50"]
    alone, spread = row_run(), row_run()
    want = json.loads(alone.train(*settings).stdout)
    assert json.loads(spread.train(*settings, ranks=ranks).stdout) == near(want, rel=1e-4)
    assert len(spread.losses()) == 22
    assert spread.losses() == pytest.approx(alone.losses(), rel=1e-4)
    assert spread.by_id("counts") == counts_of(ROWS * 2)


def test_without_shuffling_a_step_takes_the_next_rows(row_run):
    run = row_run()
    run.train("train.shuffle=false", "train.steps=3", ranks=2)
    assert run.by_id("counts") == counts_of(ROWS[:48])
    assert run.by_id("last_seen") == {key: 1 + i // 16 for i, (_, key) in enumerate(ROWS[:48]) if key != ""}


def test_saving_and_evaluating_do_not_disturb_training(row_run, held_out, device):
    plain, busy = row_run(), row_run()
    plain.train(device=device)
    busy.train(held_out, "eval.every=1", "train.checkpoint_every=1", device=device)
    assert busy.losses() == plain.losses()
    assert len(busy.lines("test")) == 11


@pytest.mark.parametrize("stop", [4, 11, 15])
def test_a_resume_goes_on_at_the_next_row(row_run, stop):
    settings = ["train.epochs=2", "train.shuffle_window=50", f"train.checkpoint_every={stop}"]
    whole, broken = row_run(), row_run()
    whole.train(*settings)
    # A checkpoint from the middle of a run was written when the next batch had been read already.
    broken.train(*settings, f"train.steps={stop + 1}")
    latest = broken.folder / "checkpoints" / "latest"
    latest.unlink()
    latest.symlink_to(next(latest.parent.glob(f"step-*{stop}")).name)
    assert f"resuming after step {stop}" in broken.resume(*settings).stderr
    assert broken.losses() == whole.losses()
    assert broken.by_id("weights") == whole.by_id("weights")


def test_a_resume_takes_other_ranks_and_files_but_not_other_rows(row_run, tmp_path):
    run = row_run()
    run.train("train.steps=4", ranks=2)
    swapped = write_rows(tmp_path / "swapped.csv", ROWS[::-1])
    assert "not the rows" in the_error(run.resume(f"data.train={swapped}", status=2))
    assert "train.shuffle_window" in the_error(run.resume("train.shuffle_window=9", status=2))

    write_rows(tmp_path / "part0.csv", ROWS[:70])
    second = write_rows(tmp_path / "part1.csv", [row[::-1] for row in ROWS[70:]], "ID,Label")
    second.write_bytes(gzip.compress(second.read_bytes()))
    run.resume(f"data.train={tmp_path}/part*.csv", "train.batch_size=7", ranks=3)
    assert run.by_id("counts") == counts_of(ROWS)


def test_a_resume_refuses_an_order_that_it_does_not_know(row_run):
    run = row_run()
    run.train("train.steps=1")
    with h5py.File(run.folder / "checkpoints" / "latest" / "checkpoint.h5", "r+") as file:
        file["run/counters"].attrs.modify("order_version", 99)
    assert "version 99" in the_error(run.resume(status=2))


def test_lists_and_times_feed_one_head(row_run, tmp_path):
    job = tmp_path / "two_features.toml"
    job.write_text(
        MINIMAL.read_text().replace('inputs = ["embedded"]', 'inputs = ["joined"]')
        + """
        [data.columns.tags]
        type = "id_list"
        separator = "|"
        weight_separator = ":"
        [data.columns.time]
        type = "time"
        from = "Seen At"
        [tables.tag]
        dim = 3
        [[layers]]
        name = "pooled"
        type = "embedding"
        inputs = ["tags"]
        table = "tag"
        pooling = "mean"
        [[layers]]
        name = "joined"
        type = "concat"
        inputs = ["embedded", "pooled"]
        """
    )
    rows = [(i % 2, "", "7:1|8:0.5|7:2" if i % 2 else "", "2024-01-31") for i in range(40)]
    run = row_run(write_rows(tmp_path / "tagged.csv", rows, "label,id,tags,seen_at"))
    run.train("train.epochs=20", job=job, ranks=3)
    assert run.by_id("counts", "tag") == {7: 800, 8: 400}
    assert run.by_id("counts") == {}
    assert run.losses()[-1] < 0.7 * run.losses()[0]


@measures_memory
def test_memory_does_not_grow_with_the_file(row_run, tmp_path):
    def peak_kibibytes(thousands):
        path = tmp_path / f"{thousands}.csv"
        with path.open("w") as file:
            file.writelines(["label,id\n", *["1,5\n0,text\n" * 500] * thousands])
        arguments = row_run(path).arguments("train.batch_size=4096", "train.log_every=1000")
        return peak_kibibytes_of(*arguments)

    assert peak_kibibytes(6000) < peak_kibibytes(600) + 16 * 1024


@pytest.mark.parametrize("key", ["data.train", "data.test"])
def test_a_bad_last_row_is_refused_before_training(row_run, tmp_path, key):
    run = row_run()
    bad = write_rows(tmp_path / "bad.csv", [*ROWS, ("maybe", 3)])
    assert "bad.csv, line 163, column 1 (label)" in the_error(run.train(f"{key}={bad}", ranks=2, status=2))
    assert not run.folder.exists()


def test_a_pipe_is_refused(row_run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "regular file" in the_error(row_run(tmp_path / "pipe").train(status=2))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("data.columns.id.from=item", "set data.columns.id.from"),
        ("data.columns.id.type=colour", "unknown value 'colour'"),
        ("data.columns.id.type=id_list", "separator"),
        ("data.kind=events", 'needs data.kind = "rows"'),
        ("data.max_history=5", "max_history"),
        ("layers.logit.dim=2", "logits have width 1"),
        ('layers.loss.inputs=["logit", "id"]', 'must be a column of type "label"'),
        ("layers.embedded.inputs=label", "must be a column of ids"),
        ("layers.logit.type=hstu", 'needs data.kind = "events"'),
        ("layers.loss.type=sampled_softmax", 'needs data.kind = "events"'),
    ],
)
def test_a_job_that_does_not_suit_its_rows_is_refused(row_run, assignment, message):
    assert message in the_error(row_run().train(assignment, status=2))


def test_an_event_log_has_no_labels(new_run):
    done = new_run().train("layers.loss.type=binary_cross_entropy", job=HSTU, status=2)
    assert 'needs data.kind = "rows"' in the_error(done)
