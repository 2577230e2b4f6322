"""How rows are trained, stored and exchanged, and retrieval from a table that lacks some items."""

import json
from collections import Counter

import h5py
import numpy as np
import pytest
from conftest import RowRun, make_events, near, shoal, the_error, write_rows
from tables_job import (
    STREAM,
    USUAL,
    assert_follows,
    assert_same_bits,
    assert_same_up_to_rounding,
    both,
    contents,
    table,
)

pytest_plugins = ["tables_job"]

RULES = {
    "sgd": {"learning_rate": 0.5, "weight_decay": 0.01},
    "momentum": {"type": "sgd", "learning_rate": 0.3, "momentum": 0.9},
    "adagrad": {"learning_rate": 0.2},
    "rowwise_adagrad": {"learning_rate": 0.2},
    "adam": {"learning_rate": 0.05, "weight_decay": 0.01},
    "adamw": {"learning_rate": 0.05, "weight_decay": 0.1},
    "ftrl": {"learning_rate": 2, "ftrl_beta": 0.1, "l1": 0.001, "l2": 0.01},
}
CHURN = both(admit_count=2, evict_after=3, evict_every=2)


def rule(name, prefix=""):
    return {f"{prefix}optimizer.{key}": value for key, value in ({"type": name} | RULES[name]).items()}


def is_bf16(values):
    return not (values.view(np.uint32) & 0xFFFF).any()


@pytest.mark.parametrize("name", RULES)
def test_an_optimizer_follows_its_formula_and_learns(stream_run, new_model, name):
    run = stream_run()
    for steps in (9, 20):
        run.go(rule(name) | {"train.steps": steps})
    assert_follows(run, new_model().train(USUAL | rule(name)))
    run.go(rule(name) | {"train.steps": 160})
    assert np.mean(run.losses()[-20:]) < 0.7 * np.mean(run.losses()[:20])


def test_ftrl_refuses_a_falling_rate(stream_run):
    settings = rule("ftrl") | {"optimizer.schedule": "linear", "optimizer.schedule_steps": 10}
    assert "unlearn" in the_error(stream_run().go(settings, status=2))


@pytest.mark.parametrize(("first", "second"), [("rowwise_adagrad", "ftrl"), ("momentum", "adagrad")])
def test_each_table_has_its_own_optimizer(stream_run, new_model, device, first, second):
    settings = CHURN | rule(first, "tables.id.") | rule(second, "tables.tag.")
    run = stream_run()
    run.go(settings, device=device)
    assert_follows(run, new_model().train(USUAL | settings))


@pytest.mark.parametrize(
    ("ranks", "first", "second", "exchange"),
    [
        (2, "replicated", "replicated", {}),
        (3, "replicated", "modulo", {"ahead": False}),
        (4, "hashed", "modulo", {"two_level": True, "ranks_per_node": 2}),
        (4, "modulo", "replicated", {"two_level": True, "ranks_per_node": 2, "ahead": False}),
        (2, "modulo", "hashed", {"two_level": True}),
        (3, "modulo", "hashed", {"two_level": True, "ranks_per_node": 1}),
    ],
)
def test_clipping_counts_each_row_once_on_any_layout(stream_run, new_model, ranks, first, second, exchange):
    settings = CHURN | rule("sgd") | table("id", sharding=first) | table("tag", sharding=second)
    settings |= {f"exchange.{key}": value for key, value in exchange.items()} | {"optimizer.clip_norm": 0.1}
    run = stream_run()
    run.go(settings, ranks=ranks)
    assert_follows(run, new_model().train(USUAL | settings))


def test_routing_ahead_changes_no_bit(stream_run):
    ahead, behind = stream_run(), stream_run()
    ahead.go(CHURN, ranks=2)
    behind.go(CHURN | {"exchange.ahead": False}, ranks=2)
    assert_same_bits(ahead, behind)


@pytest.mark.parametrize("sharding", ["modulo", "hashed"])
def test_strided_ids_get_a_warning_or_an_even_spread(tmp_path, sharding):
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "strided.csv", [(1, 4 * i) for i in range(1000)]))
    done = run.train(f"tables.id.sharding={sharding}", "train.batch_size=100", ranks=4)
    with run.checkpoint() as file:
        rows = file["index/tables/id/rows"][()].tolist()
    assert run.lines("train")[-1]["tables.id.owner_skew"] == pytest.approx(max(rows) / 250)
    warnings = [line for line in done.stderr.splitlines() if "hashed" in line]
    assert len(warnings) == (sharding == "modulo")
    assert max(rows) == 1000 if sharding == "modulo" else max(rows) < 300


def test_bf16_rows_stay_near_fp32_on_any_ranks(stream_run, new_model):
    alone, spread = stream_run(), stream_run()
    alone.go(both(precision="bf16"))
    spread.go(both(precision="bf16", wire="bf16"), ranks=3)
    want = [line["loss"] for line in new_model().train(USUAL).lines]
    for run in (alone, spread):
        assert run.losses() == pytest.approx(want, rel=0.02)
        assert is_bf16(contents(run)["tables/id/weights"])
        assert not is_bf16(contents(run)["optimizer/tables/id/first_moment"])


def test_small_steps_add_up_in_bf16(tmp_path, device):
    """Each step shrinks a weight by a twentieth of bf16's resolution."""
    vectors = tmp_path / "ones.txt"
    vectors.write_text("7" + " 1" * 512 + "\n")
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", [(i % 2, 7) for i in range(200)]))
    keys = ["dim=512", "precision=bf16", f"start_from={vectors}", "optimizer.weight_decay=200"]
    optimizer = ["optimizer.type=sgd", "optimizer.learning_rate=1e-6"]
    run.train(*(f"tables.id.{key}" for key in keys), *optimizer, "train.batch_size=1", device=device)
    assert np.mean(run.by_id("weights")[7]) == pytest.approx((1 - 2e-4) ** 200, abs=0.003)


def test_a_bf16_wire_sends_less_and_one_rank_does_not_round(stream_run):
    runs = {(wire, ranks): stream_run() for wire in ("fp32", "bf16") for ranks in (None, 2)}
    for (wire, ranks), run in runs.items():
        run.go(both(wire=wire), ranks=ranks)
    assert_same_bits(runs["bf16", None], runs["fp32", None])
    assert runs["bf16", 2].losses() == pytest.approx(runs["fp32", 2].losses(), rel=0.02)
    sent = {key: run.lines("train")[0]["tables.id.bytes_sent"] for key, run in runs.items()}
    assert sent["fp32", None] == 0
    assert 0.5 * sent["fp32", 2] < sent["bf16", 2] < 0.7 * sent["fp32", 2]


def write_vectors(path, vectors):
    return str(write_rows(path, [(key, *values) for key, values in vectors], "id,x,y,z"))


VECTORS = {key: [key / 8, 0.5, -0.25] for key in [*range(-3, 12), 5000]}


@pytest.mark.parametrize(("ranks", "sharding"), [(None, "modulo"), (3, "modulo"), (2, "replicated")])
def test_a_frozen_table_keeps_its_vectors(stream_run, new_model, tmp_path, ranks, sharding):
    path = tmp_path / "vectors.csv"
    settings = table("tag", frozen=True, sharding=sharding, start_from=write_vectors(path, VECTORS.items()))
    settings |= rule("sgd") | {"optimizer.clip_norm": 0.1}
    run, model = stream_run(), new_model()
    run.go(settings | {"train.steps": 7}, ranks=ranks)
    path.unlink()
    run.go(settings)
    model.tables["tag"].weights = {key: np.array(values) for key, values in VECTORS.items()}
    assert run.losses() == pytest.approx([line["loss"] for line in model.train(USUAL | settings).lines], 1e-4)
    assert run.by_id("weights", "tag") == VECTORS
    assert "frozen" in the_error(run.go(settings | table("tag", frozen=False), status=2))


@pytest.mark.parametrize("clock", ["step", "data"])
def test_given_vectors_train_at_once_and_age_from_the_start(stream_run, tmp_path, clock):
    settings = table("tag", start_from=write_vectors(tmp_path / "vectors.csv", VECTORS.items()))
    settings |= table("tag", admit_count=1000, evict_clock=clock, evict_every=1)
    settings |= table("tag", evict_after=5 if clock == "step" else "8h")
    run = stream_run()
    run.go(settings | {"train.steps": 3}, ranks=2)
    used = {key for row in STREAM[:30] for key, _ in row["tags"]}
    weights = run.by_id("weights", "tag")
    assert weights.keys() == VECTORS.keys()
    assert {key for key in VECTORS if weights[key] != VECTORS[key]} == used & VECTORS.keys()
    run.go(settings | {"train.steps": 8})
    assert 5000 not in run.by_id("weights", "tag")


def test_a_table_starts_from_the_rows_of_another_run(stream_run):
    source, run = stream_run(), stream_run()
    source.go(CHURN, ranks=2)
    run.go(both(start_from=str(source.folder)) | {"train.steps": 0}, ranks=3)
    for name in ("id", "tag"):
        assert run.by_id("weights", name) == source.by_id("weights", name)
    assert not contents(run)["optimizer/tables/id/first_moment"].any()


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize(
    ("vectors", "keys", "words"),
    [
        ([(7, [1, 2, 3]), (8, [1, 2, 3]), (7, [4, 5, 6])], {}, ["vectors.csv", "7"]),
        (VECTORS.items(), {"dim": 4}, ["vectors.csv", "4"]),
    ],
    ids=["repeated", "narrow"],
)
def test_vectors_that_do_not_suit_are_refused(stream_run, tmp_path, ranks, vectors, keys, words):
    run = stream_run()
    settings = table("tag", start_from=write_vectors(tmp_path / "vectors.csv", vectors), **keys)
    message = the_error(run.go(settings, ranks=ranks, status=2))
    assert all(word in message.replace(str(tmp_path), "") for word in words)
    assert not run.folder.exists()


def test_a_cache_has_no_effect_on_a_cpu(stream_run):
    plain, cached = stream_run(), stream_run()
    plain.go({})
    cached.go(both(cache_rows=2))
    assert_same_bits(cached, plain)


@pytest.mark.parametrize(("ranks", "cache_rows"), [(None, 28), (2, 48)])
def test_a_cuda_cache_changes_no_bit(stream_run, gpu, ranks, cache_rows):
    settings = table("id", evict_after=6, evict_every=4) | table("tag", precision="bf16", admit_count=2)
    settings |= {"train.precision": "bf16", "optimizer.clip_norm": 0.1}
    plain, cached = stream_run(), stream_run()
    plain.go(settings | {"exchange.ahead": False}, ranks=ranks, device=gpu)
    for steps in (9, 20):
        cached.go(settings | both(cache_rows=cache_rows) | {"train.steps": steps}, ranks=ranks, device=gpu)
    assert_same_bits(cached, plain, "cache_hits", "cache_misses", "load")
    for figure in ("cache_hits", "cache_misses"):
        assert sum(line[f"tables.id.{figure}"] for line in cached.lines("train")) > 0


def test_a_cuda_cache_smaller_than_a_step_is_an_error(stream_run, gpu):
    done = stream_run().go(table("id", cache_rows=2), device=gpu, status=None)
    assert done.returncode != 0
    assert "cache_rows" in the_error(done)


FILTERED = ["tables.item.admit_count=4", "tables.item.evict_after=1", "tables.item.evict_every=2"]
RETRIEVAL = ["train.steps=8", "train.precision=fp32"]


def test_retrieval_with_filters_is_the_same_on_any_ranks(new_run, device):
    whole, parts = new_run(), new_run()
    last = json.loads(whole.train(*FILTERED, *RETRIEVAL).stdout)
    parts.train(*FILTERED, *RETRIEVAL, "train.steps=3", ranks=2, device=device)
    got = json.loads(parts.resume(*FILTERED, *RETRIEVAL, device=device).stdout)
    assert parts.losses() == pytest.approx(whole.losses(), rel=1e-4)
    assert parts.by_id("counts", "item") == whole.by_id("counts", "item")
    assert got == pytest.approx(last, abs=0.03)
    for figure in ("left_out_targets", "left_out_negatives", "evicted", "rejected"):
        counts = [[line[f"tables.item.{figure}"] for line in run.lines("train")] for run in (whole, parts)]
        assert counts[0] == counts[1]
        assert sum(counts[0]) > 0


@pytest.mark.parametrize("filters", [[], FILTERED], ids=["plain", "filtered"])
def test_a_replicated_item_table_is_ranked_once(new_run, filters):
    alone, spread = new_run(), new_run()
    settings = [*filters, *RETRIEVAL, "optimizer.clip_norm=0.5"]
    want = json.loads(alone.train(*settings).stdout)
    got = json.loads(spread.train(*settings, "tables.item.sharding=replicated", ranks=3).stdout)
    assert got == near(want, rel=1e-4)
    assert_same_up_to_rounding(spread, alone)
    assert json.loads(shoal("eval", spread.folder, "--device", "cpu", ranks=2).stdout) == pytest.approx(got)


def test_sampled_negatives_are_not_occurrences(new_run):
    few, many = new_run(), new_run()
    few.train(*FILTERED, *RETRIEVAL, "layers.loss.negatives=1")
    many.train(*FILTERED, *RETRIEVAL, "layers.loss.negatives=64")
    for column in ("counts", "last_seen"):
        assert few.by_id(column, "item") == many.by_id(column, "item")


def test_an_evicted_target_is_never_a_hit(new_run):
    """Without ties in time, each user's target is the last event in the file."""
    run = new_run()
    settings = ["tables.item.admit_count=6", *FILTERED[1:], "data.ties=file_order", "eval.exclude_seen=false"]
    got = json.loads(run.train(*settings, *RETRIEVAL, "eval.top_k=100", ranks=2).stdout)
    events = make_events()
    lengths = Counter(user for user, _, _ in events)
    targets = {user: item for user, item, _ in events if lengths[user] > 1}
    rows = run.by_id("counts", "item")
    known = np.mean([item in rows for item in targets.values()])
    assert 0 < known < 1
    assert got["hr@100"] == pytest.approx(known)


def test_retrieval_from_an_empty_table_has_no_loss_and_no_hits(new_run):
    run = new_run()
    got = json.loads(run.train("tables.item.admit_count=1000", "train.steps=2", ranks=2).stdout)
    assert run.losses() == [0, 0]
    assert got["hr@200"] == 0
    assert all(line["tables.item.left_out_targets"] > 0 for line in run.lines("train"))
    assert all(line["tables.item.left_out_negatives"] == 0 for line in run.lines("train"))


def test_retrieval_from_a_frozen_table_trains_the_encoder(new_run, tmp_path):
    weights = np.random.default_rng(1).normal(size=(40, 50)).astype(np.float32)
    with h5py.File(tmp_path / "items.h5", "w") as file:
        file["ids"], file["weights"] = np.arange(40), weights
    run = new_run()
    frozen = ["tables.item.frozen=true", f"tables.item.start_from={tmp_path}/items.h5"]
    run.train(*frozen, "train.steps=40", "train.batch_size=45", "optimizer.learning_rate=0.01")
    np.testing.assert_array_equal(run.state()["weights"], weights)
    assert sum(run.losses()[-4:]) < 0.8 * sum(run.losses()[:4])
