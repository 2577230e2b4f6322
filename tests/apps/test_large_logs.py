"""Logs that spill to disk or come as lists, their windows and cut-offs, and shared negatives."""

import json
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import (
    EXAMPLES,
    make_events,
    measures_memory,
    near,
    peak_kibibytes_of,
    shoal,
    the_error,
    write_ratings,
)

JOB = EXAMPLES / "large_catalogue_stu.toml"
SMALL = [
    "tables.item.dim=16",
    "layers.loss.in_batch_negatives=8",
    "train.precision=fp32",
    "train.epochs=100",
]
EVENTS = make_events()
CUT_OFF = 1_000_150_000


def histories(events):
    lists = defaultdict(list)
    for user, item, time in events:
        lists[user].append((item, time))
    return lists


def test_the_example_learns_the_ring_of_items(new_run, device):
    run = new_run()
    run.train("optimizer.learning_rate=0.01", "train.epochs=30", job=JOB, device=device)
    assert run.lines("test")[-1]["ndcg@10"] > 0.6


def test_neither_ranks_nor_spilling_change_the_run(new_run, tmp_path, device):
    events = make_events(users=600)
    first = new_run(write_ratings(tmp_path / "sorted.dat", events))
    settings = [*SMALL, "train.steps=6", "data.max_history=8", "data.stride=5", "eval.users=50"]
    assert "of disk" not in first.train(*settings, job=JOB, device=device).stderr
    random.Random(1).shuffle(events)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        write_ratings(tmp_path / "parts" / f"{part}.dat", events[part::3])
    for ranks in range(1, 5):
        run = new_run(tmp_path / "parts")
        tight = ["data.memory_bytes=65536", f"data.cache={tmp_path / 'cache'}"]
        assert "of disk" in run.train(*settings, *tight, job=JOB, ranks=ranks, device=device).stderr
        assert run.losses() == pytest.approx(first.losses(), rel=1e-4)
        assert run.lines("test") == [near(line, 1e-3) for line in first.lines("test")]
    assert not list((tmp_path / "cache").iterdir())


@measures_memory
def test_memory_does_not_grow_with_the_events(new_run, tmp_path):
    def peak_with(count):
        ids = np.random.default_rng(1).integers(1000, size=(3, count))
        columns = {"user": ids[0], "item": ids[1], "time": CUT_OFF + ids[2]}
        pq.write_table(pa.table(columns), tmp_path / f"{count}.parquet", row_group_size=50_000)
        settings = [*SMALL, "train.steps=1", "data.memory_bytes=4000000", f"data.cache={tmp_path / 'cache'}"]
        return peak_kibibytes_of(*new_run(tmp_path / f"{count}.parquet").arguments(*settings, job=JOB))

    # In memory, the further events would take 80 MB once grouped, and 200 MB before.
    assert peak_with(5_500_000) - peak_with(500_000) < 20_000


@pytest.mark.parametrize("has_times", [True, False])
def test_lists_in_parquet_give_the_run_of_their_events(new_run, tmp_path, has_times):
    lists = histories(EVENTS) | {1000: []}
    columns = {"user_id": list(lists), "item_ids": [[item for item, _ in own] for own in lists.values()]}
    if has_times:
        columns["timestamps"] = [[time for _, time in own] for own in lists.values()]
    pq.write_table(pa.table(columns), tmp_path / "lists.parquet", row_group_size=10)
    listed, plain = new_run(tmp_path / "lists.parquet"), new_run()
    done = listed.train(*SMALL, "train.steps=5", job=JOB, ranks=2)
    assert ("has no time column" in done.stderr) != has_times
    plain.train(*SMALL, "train.steps=5", "data.ties=file_order", job=JOB, ranks=2)
    np.testing.assert_equal(listed.state(), plain.state())


def test_lists_of_unequal_length_are_named(new_run, tmp_path):
    columns = {"user": [1, 2], "item": [[1, 2], [3, 4]], "time": [[CUT_OFF] * 2, [CUT_OFF] * 3]}
    pq.write_table(pa.table(columns), tmp_path / "lists.parquet")
    error = the_error(new_run(tmp_path / "lists.parquet").train(job=JOB, status=2))
    assert all(word in error for word in ("lists.parquet", "row 2", "time", "3 entries")), error


@pytest.mark.parametrize("cut_off", [None, CUT_OFF, "2001-09-10T19:26:40Z"])
def test_strided_windows_train_on_each_event_once(new_run, cut_off):
    run = new_run()
    settings = ["data.max_history=4", "data.stride=4", "data.ties=file_order", "train.epochs=1"]
    run.train(*SMALL, *settings, *([f"data.test_from={cut_off}"] if cut_off else []), job=JOB, ranks=2)
    want = Counter()
    for own in histories(EVENTS).values():
        items = [item for item, time in own if time < CUT_OFF] if cut_off else [item for item, _ in own[:-1]]
        # A window counts its tokens and its last target, which is the next window's first token.
        for end in range(len(items), 1, -4):
            want.update(items[max(end - 5, 0) : end])
    assert {item: count for item, count in run.by_id("counts", "item").items() if count} == want


def test_a_sample_of_users_is_the_same_on_any_ranks(new_run):
    run = new_run()
    run.train(*SMALL, "train.steps=20", job=JOB)

    def evaluated(users, ranks=None):
        done = shoal("eval", run.folder, "--device=cpu", f"--set=eval.users={users}", ranks=ranks)
        return json.loads(done.stdout)

    assert evaluated(7, ranks=3) == near(evaluated(7), 1e-5)
    assert evaluated(7)["hr@10"] * 7 == pytest.approx(round(evaluated(7)["hr@10"] * 7))
    assert evaluated(7)["mrr"] != evaluated(0)["mrr"] == run.lines("test")[-1]["mrr"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["data.test_from=2031-01-01"], ["data.test_from", "nothing to predict"]),
        (["data.test_from=1990-01-01"], ["data.test_from", "nothing is left to train on"]),
        (["data.test_from=01/02/2001"], ["data.test_from", "two ways"]),
        ([f"data.validation_from={CUT_OFF}"], ["data.validation_from", "data.test_from"]),
        ([f"data.validation_from={CUT_OFF}", f"data.test_from={CUT_OFF}"], ["must be before"]),
        (["data.memory_bytes=1024"], ["data.memory_bytes", "65536"]),
        (["layers.loss.negatives=0", "layers.loss.in_batch_negatives=0"], ["layers.loss", "both 0"]),
    ],
)
def test_a_setting_that_cannot_work_is_named(new_run, settings, words):
    error = the_error(new_run().train(*settings, job=JOB, status=2))
    assert all(word in error for word in words), error


BARE_JOB = """
data.ties = "file_order"
tables.item = { dim = 4, init_scale = 1 }
train = { precision = "fp32", epochs = 2 }
layers = [
  { name = "query", type = "embedding", inputs = ["item"], table = "item" },
  { name = "loss", type = "shared_softmax", inputs = ["query", "next_item"], table = "item" },
]
"""


@pytest.mark.parametrize(("uniform", "in_batch"), [(200_000, 0), (100_000, 100_000), (0, 200_000)])
def test_many_shared_negatives_approach_the_full_softmax(new_run, tmp_path, device, uniform, in_batch):
    # Item 9 is never a target, so in-batch negatives alone leave it out.
    generator = random.Random(4)
    lists = [[9, *generator.choices(range(6), [30, 10, 5, 2, 1, 1], k=60)] for _ in range(6)]
    events = [(user, item, CUT_OFF + time) for user, own in enumerate(lists) for time, item in enumerate(own)]
    run, job = new_run(write_ratings(tmp_path / "log.dat", events)), tmp_path / "job.toml"
    job.write_text(BARE_JOB)
    settings = [f"layers.loss.negatives={uniform}", f"layers.loss.in_batch_negatives={in_batch}"]
    settings.append("layers.loss.temperature=0.5")
    run.train(*settings, "train.steps=1", job=job, device=device)
    rows = {item: np.array(row) for item, row in run.by_id("weights", "item").items()}
    run.resume(*settings, job=job, device=device)

    pairs = [pair for own in lists for pair in pairwise(own[:-1])]
    targets = Counter(item for _, item in pairs)
    drawn = {item: uniform / len(rows) + in_batch * targets[item] / len(pairs) for item in rows}
    losses = []
    for item, target in pairs:
        weights = {
            other: np.exp(rows[item] @ row / np.linalg.norm(row) / 0.5) / drawn[other]
            for other, row in rows.items()
            if drawn[other]
        }
        rivals = sum(drawn[other] * weights[other] for other in weights if other != target)
        losses.append(np.log1p(rivals / weights[target]))
    assert run.losses()[1] == pytest.approx(np.mean(losses), abs=0.02)
