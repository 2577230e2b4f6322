"""Which ids a table holds: the count filter, the evictor and limits, and resuming them."""

import json
import math
import time

import pytest
from conftest import RowRun, shoal, the_error, write_rows
from tables_job import (
    USUAL,
    assert_follows,
    assert_same_bits,
    assert_same_up_to_rounding,
    both,
    contents,
    make_stream,
    table,
    write_stream,
)

pytest_plugins = ["tables_job"]

POLICIES = {
    "plain": {},
    "filter": table("id", admit_count=3) | table("tag", admit_count=2),
    "steps": table("id", evict_after=2, evict_every=3) | table("tag", evict_after=1, evict_every=1),
    "times": both(evict_clock="data", evict_every=2, admit_count=2)
    | table("id", evict_after="3h")
    | table("tag", evict_after=12_000),
    "lru": both(on_full="lru") | table("id", max_rows=31) | table("tag", max_rows=21),
    "lfu": both(on_full="lfu") | table("id", max_rows=31) | table("tag", max_rows=21),
    "all": both(admit_count=2, evict_after=4, evict_every=3)
    | table("id", max_rows=25, on_full="lfu", sharding="hashed")
    | table("tag", max_rows=17, on_full="lru", sharding="replicated"),
}
SKETCHED = POLICIES["all"] | both(sketch_bytes=64)


@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "all"])
def test_a_table_follows_the_manual(stream_run, new_model, policy, ranks):
    run = stream_run()
    run.go(POLICIES[policy], ranks=ranks)
    assert_follows(run, new_model().train(USUAL | POLICIES[policy]))


@pytest.mark.parametrize("ranks", [None, 2])
def test_all_policies_work_together(stream_run, new_model, device, ranks):
    run = stream_run()
    settings = POLICIES["all"] | {"optimizer.clip_norm": 0.1}
    run.go(settings, ranks=ranks, device=device)
    assert_follows(run, new_model().train(USUAL | settings))


@pytest.mark.parametrize("policy", ["times", "all"])
def test_a_policy_resumes_on_any_number_of_ranks(stream_run, new_model, policy):
    run = stream_run()
    for steps, ranks in [(5, 4), (12, None), (20, 3)]:
        run.go(POLICIES[policy] | {"train.steps": steps}, ranks=ranks)
    assert_follows(run, new_model().train(USUAL | POLICIES[policy]))


def test_a_resume_gives_the_same_bits_and_lines(stream_run, device):
    settings = SKETCHED | both(precision="bf16") | {"train.precision": "bf16", "train.log_every": 4}
    whole, parts = stream_run(), stream_run()
    whole.go(settings, device=device)
    for steps in (8, 20):
        parts.go(settings | {"train.steps": steps}, device=device)
    assert_same_bits(parts, whole)


def test_a_checkpoint_between_two_lines_keeps_their_figures(stream_run):
    settings = POLICIES["all"] | {"train.log_every": 5, "train.checkpoint_every": 7}
    whole, broken = stream_run(), stream_run()
    whole.go(settings, ranks=2)
    broken.go(settings | {"train.steps": 9}, ranks=2)
    latest = broken.folder / "checkpoints" / "latest"
    latest.unlink()
    latest.symlink_to("step-7")
    broken.go(settings, ranks=2)
    assert_same_bits(broken, whole)


def test_a_resume_takes_new_thresholds_limits_and_sharding(stream_run, new_model):
    stages = [
        (None, {}),
        (2, both(admit_count=4, sharding="replicated", evict_after=5, evict_every=2)),
        (3, both(admit_count=2, sharding="hashed", max_rows=24, on_full="lfu", cache_rows=64)),
        (2, both(admit_count=3, **{"optimizer.learning_rate": 0.2}) | {"exchange.ahead": False}),
    ]
    run, model = stream_run(), new_model()
    for index, (ranks, change) in enumerate(stages):
        settings = change | {"train.steps": 5 * (index + 1)}
        done = run.go(settings, ranks=ranks)
        assert all(key in done.stderr for key in change)
        assert_follows(run, model.train(USUAL | settings))


def test_waiting_counts_outlast_the_filter(stream_run, new_model):
    run, model = stream_run(), new_model()
    for settings in (table("id", admit_count=3) | {"train.steps": 10}, {}):
        run.go(settings)
        model.train(USUAL | settings)
    assert run.by_id("counts") == {key: model.tables["id"].counts[key] for key in model.tables["id"].weights}


@pytest.mark.parametrize(
    "change",
    [
        {"dim": 4},
        {"init": "uniform"},
        {"init_scale": 0.1},
        {"precision": "bf16"},
        {"evict_clock": "wall"},
        {"optimizer.type": "adagrad"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_resume_refuses_other_rows_or_state(stream_run, change):
    run = stream_run()
    settings = table("id", admit_count=3, sketch_bytes=4096)
    run.go(settings | {"train.steps": 2})
    before = run.files()
    message = the_error(run.go(settings | table("id", **change), status=2))
    assert next(iter(change)).split(".")[0] in message
    assert run.files() == before


@pytest.mark.parametrize("admit_count", [3, 5, 17])
def test_a_sketch_admits_early_only_when_it_is_small(stream_run, new_model, admit_count):
    settings = table("id", admit_count=admit_count) | {"train.steps": 20}
    model = new_model().train(USUAL | settings)
    large, small = stream_run(), stream_run()
    large.go(settings | table("id", sketch_bytes=1 << 16))
    small.go(settings | table("id", sketch_bytes=64))
    assert large.losses() == pytest.approx([line["loss"] for line in model.lines], rel=1e-4)
    assert large.by_id("counts").keys() == model.tables["id"].weights.keys()
    assert small.by_id("counts").keys() > model.tables["id"].weights.keys()


def test_a_sketch_with_an_evictor_is_never_late(stream_run, new_model):
    settings = table("id", admit_count=3, evict_after=3, evict_every=2)
    run = stream_run()
    run.go(settings | table("id", sketch_bytes=1 << 16) | {"train.checkpoint_every": 1})
    model = new_model()
    latest = run.folder / "checkpoints" / "latest"
    for step in range(1, 21):
        latest.unlink()
        latest.symlink_to(f"step-{step}")
        model.train(USUAL | settings | {"train.steps": step})
        assert run.by_id("counts").keys() >= model.tables["id"].weights.keys()


def test_a_crowded_sketch_is_the_same_on_any_ranks(stream_run):
    whole, parts = stream_run(), stream_run()
    whole.go(SKETCHED)
    for steps, ranks in [(5, 3), (13, 4), (20, 2)]:
        parts.go(SKETCHED | {"train.steps": steps}, ranks=ranks)
    assert_same_up_to_rounding(parts, whole)


@pytest.mark.parametrize(
    ("duration", "seconds"), [("90s", 90), ("2m", 120), ("1.5h", 5400), ("30d", 2_592_000), ("2w", 1_209_600)]
)
def test_an_id_stays_for_exactly_its_duration(stream, tmp_path, duration, seconds):
    rows = [(1, key, "", "", 1_700_000_000 + offset) for key, offset in [(1, 0), (2, 1), (3, seconds + 1)]]
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", rows, "label,id,tags,seen,time"))
    keys = [f"tables.id.{key}" for key in ("evict_clock=data", "evict_every=1", f"evict_after={duration}")]
    run.train(*keys, "train.batch_size=1", "train.shuffle=false", job=stream.with_name("job.toml"))
    assert run.by_id("counts").keys() == {2, 3}


def test_the_wall_clock_runs_while_a_job_is_stopped(stream_run):
    run = stream_run()
    settings = table("id", evict_after="1s") | table("tag", evict_after="1h")
    settings |= both(evict_clock="wall", evict_every=10)
    start = time.time()
    run.go(settings | {"train.steps": 9})
    stopped = time.time()
    assert all(int(start) <= seen <= stopped for seen in run.by_id("last_seen").values())
    time.sleep(2)
    run.go(settings | {"train.steps": 10}, ranks=2)
    assert min(run.by_id("last_seen").values()) > stopped
    assert run.lines("train")[-1]["tables.id.evicted"] > 0
    assert run.lines("train")[-1]["tables.tag.evicted"] == 0


@pytest.mark.parametrize(("ranks", "sharding"), [(None, "modulo"), (3, "modulo"), (2, "replicated")])
def test_a_full_table_ends_the_run_and_can_go_on(stream_run, new_model, ranks, sharding):
    model = new_model().train(USUAL)
    rows = [line["tables.id.rows"] for line in model.lines]
    assert rows[6] > rows[5]
    run = stream_run()
    settings = table("id", max_rows=rows[5], sharding=sharding) | {"train.checkpoint_every": 1}
    message = the_error(run.go(settings, ranks=ranks, status=1))
    assert all(word in message for word in ("'id'", str(rows[5]), "max_rows", "on_full"))
    assert len(run.by_id("counts")) == rows[5]
    run.go({})
    assert_follows(run, model)


def test_a_step_that_alone_passes_the_limit_is_an_error(stream_run, device):
    message = the_error(stream_run().go(table("id", max_rows=5, on_full="lru"), status=1, device=device))
    assert "'id'" in message
    assert "max_rows" in message


def test_figures_add_up_between_lines(stream_run, new_model):
    run = stream_run()
    run.go(POLICIES["times"] | {"train.log_every": 10}, ranks=2)
    steps = new_model().train(USUAL | POLICIES["times"]).lines
    for line, period in zip(run.lines("train"), (steps[:10], steps[10:]), strict=True):
        for figure in ("tables.id.admitted", "tables.id.rejected", "tables.id.evicted"):
            assert line[figure] == sum(step[figure] for step in period)
        assert line["tables.id.rows"] == period[-1]["tables.id.rows"]
        assert line["tables.id.bytes_sent"] > 0
    odd = [key % 2 for key in run.by_id("counts")]
    assert line["tables.id.owner_skew"] == pytest.approx(2 * max(odd.count(0), odd.count(1)) / len(odd))


def test_evaluation_and_inspection_see_the_rows_and_change_nothing(stream_run, new_model, tmp_path):
    held_out = make_stream(seed=2)
    settings = POLICIES["all"] | {"data.test": str(write_stream(tmp_path / "test.csv", held_out))}
    run = stream_run()
    last = json.loads(run.go(settings | {"eval.every": 3}, ranks=2).stdout)
    model = new_model().train(USUAL | settings)
    assert_follows(run, model)
    assert last["log_loss"] == pytest.approx(model.forward(held_out)[0], rel=1e-4)
    for ranks in (None, 3):
        got = json.loads(shoal("eval", run.folder, "--device", "cpu", ranks=ranks).stdout)
        assert got["log_loss"] == pytest.approx(last["log_loss"], rel=1e-5)
    described = json.loads(shoal("inspect", run.folder, "--json", "--verify").stdout)["tables"]
    for name, own in model.tables.items():
        assert described[name] == {"rows": len(own.weights), "dim": own.dim, "waiting": len(own.waiting())}


@pytest.mark.parametrize(
    "change",
    [
        {"sketch_bytes": 8192},
        {"sketch_bytes": 0},
        {"admit_count": 9},
        {"evict_after": 500},
        {"admit_count": 4},
    ],
    ids=str,
)
def test_a_resume_that_cannot_use_the_sketch_says_so_and_keeps_the_rows(stream_run, change):
    run = stream_run()
    settings = table("id", admit_count=3, sketch_bytes=4096)
    run.go(settings | {"train.steps": 5})
    before = run.by_id("counts")
    done = run.go(settings | table("id", **change))
    assert ("counted from zero again" in done.stderr) == (change != {"admit_count": 4})
    assert before
    assert all(run.by_id("counts")[key] >= count for key, count in before.items())


@pytest.mark.parametrize(("size", "warnings"), [(64, 1), (4096, 0)])
def test_a_sketch_that_fills_up_is_reported_once(tmp_path, size, warnings):
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", [(1, key) for key in range(400)]))
    done = run.train("tables.id.admit_count=2", f"tables.id.sketch_bytes={size}")
    assert done.stderr.count("tables.id.sketch_bytes") == warnings
    # Each id takes four cells of one bit at random.
    load = run.lines("train")[4]["tables.id.sketch_load"]
    assert load == pytest.approx(1 - math.exp(-4 * 80 / (8 * size)), rel=0.1)


@pytest.mark.parametrize("in_order", [True, False])
def test_a_data_clock_that_stands_still_is_reported(tmp_path, in_order):
    rows = [(1, key, 1_700_000_000 + (key if in_order else -key)) for key in range(250)]
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", rows, "label,id,time"))
    settings = ["data.columns.time.type=time", "tables.id.evict_clock=data", "tables.id.evict_after=1m"]
    done = run.train(*settings, "train.batch_size=1", "train.shuffle=false")
    assert done.stderr.count("has stood still") == (0 if in_order else 1)


def test_a_sketch_is_saved_at_its_size(stream_run):
    run = stream_run()
    run.go(table("id", admit_count=2, sketch_bytes=4096))
    assert contents(run)["sketches/id"].nbytes == 4096
    assert json.loads(shoal("inspect", run.folder, "--json").stdout)["tables"]["id"]["sketch_words"] == 1024


BAD_VALUES = {
    "dim": [0, 2**20 + 1],
    "precision": ["fp16"],
    "frozen": ["maybe", "true"],
    "admit_count": [0, -1, 1.5, "two"],
    "sketch_bytes": [-1, 16, 1000, "1MB"],
    "evict_after": [-1, "soon", "3x", "-3d", "30d", "nan", "1e30", "true", '""'],
    "evict_clock": ["sun", "data"],
    "evict_every": [0, -1],
    "max_rows": [-1, 2.5],
    "on_full": ["fifo", "lru"],
    "sharding": ["random"],
    "wire": ["fp8"],
    "cache_rows": [-1],
    "optimizer": ["adam"],
    "optimizer.type": ["lion"],
    "optimizer.clip_norm": [1],
    "optimizer.learning_rate": [-1],
    "optimizer.l1": [-1, 1],
    "optimizer.l2": [-1],
    "optimizer.ftrl_beta": [-1],
    "optimizer.momentum": [-1, 1.5, 0.9],
    "admit_cuont": [2],
}


@pytest.mark.parametrize(
    "assignment",
    [f"tables.id.{key}={value}" for key, values in BAD_VALUES.items() for value in values]
    + [
        "exchange.ahead=2",
        "exchange.two_level=maybe",
        "exchange.ranks_per_node=-1",
        "exchange.ranks_per_node=2",
        "exchange.ahaed=true",
    ],
)
def test_a_bad_value_is_refused_by_name(tmp_path, assignment):
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", [(1, 1)]))
    assert assignment.split("=")[0].rpartition(".")[2] in the_error(run.train(assignment, status=2))
    assert not run.folder.exists()
