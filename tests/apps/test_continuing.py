"""Training day after day, and starting from another job's weights."""

from itertools import pairwise

import numpy as np
import pytest
from conftest import MINIMAL, RowRun, make_events, shoal, the_error, write_ratings, write_rows
from tables_job import (
    STREAM,
    USUAL,
    assert_same_bits,
    assert_same_up_to_rounding,
    both,
    contents,
    table,
    write_stream,
)

pytest_plugins = ["tables_job"]

SETTINGS = {key: value for key, value in USUAL.items() if key != "train.steps"}
SETTINGS |= {"optimizer.warmup_steps": 12} | both(admit_count=2, evict_every=2)
SETTINGS |= table("id", evict_after=4) | table(
    "tag", evict_after=30_000, evict_clock="data", sketch_bytes=4096
)


@pytest.fixture
def days(tmp_path):
    cuts = [(0, 50), (50, 120), (120, 190)]
    return [write_stream(tmp_path / f"day{day}.csv", STREAM[a:b]) for day, (a, b) in enumerate(cuts)]


def train_on(run, files, *more, flags=("--continue",), **choices):
    assignments = [f"{key}={str(value).lower()}" for key, value in SETTINGS.items()]
    data = f"data.train={[str(file) for file in files]}"
    return run.train(*assignments, data, *more, job=run.data.with_name("job.toml"), flags=flags, **choices)


@pytest.mark.parametrize("rank_counts", [(None, None, None), (3, None, 4)])
def test_three_daily_runs_equal_one_over_all_their_files(stream_run, days, device, rank_counts):
    whole, daily = stream_run(), stream_run()
    train_on(whole, days, device=device)
    for day, ranks in zip(days, rank_counts, strict=True):
        train_on(daily, [day], ranks=ranks, device=device)
    assert len(daily.losses()) == 19
    (assert_same_up_to_rounding if any(rank_counts) else assert_same_bits)(daily, whole)


def test_a_script_of_days_can_be_run_again_from_its_top(stream_run, days):
    whole, daily = stream_run(), stream_run()
    train_on(whole, days)
    train_on(daily, days[:1])
    train_on(daily, days[1:2], "train.steps=8")
    before = daily.files()
    assert "until step 5, and has gone on" in train_on(daily, days[:1], ranks=2).stderr
    assert daily.files() == before
    for day in days[1:]:
        train_on(daily, [day])
    assert_same_bits(daily, whole)


def test_new_data_need_the_flag_and_a_step(stream_run, days):
    run = stream_run()
    train_on(run, days[:1], "train.steps=3")
    assert "--continue" in the_error(train_on(run, days[1:2], flags=["--resume"], status=2))
    assert "train.steps: the run is at step 3" in the_error(
        train_on(run, days[1:2], "train.steps=3", status=2)
    )
    train_on(run, days[1:2])
    assert f"names {days[1]} too" in train_on(run, days[1:]).stderr


def lose_step(run, step):
    (run.folder / "checkpoints" / f"step-{step}" / f"step-{step}-rank-0.h5").unlink()


def test_an_unfinished_day_is_left_only_on_request(stream_run, days):
    run = stream_run()
    train_on(run, days[:1], "train.checkpoint_every=3")
    (run.folder / "checkpoints" / "latest").unlink()
    (run.folder / "checkpoints" / "latest").symlink_to("step-3")
    assert "before the run had finished" in the_error(train_on(run, days[1:2], status=2))
    train_on(run, days[1:2], "data.abandon_unfinished=true")
    assert len(run.losses()) == 3 + 7


def test_falling_back_skips_no_day(stream_run, days):
    whole, daily = stream_run(), stream_run()
    train_on(whole, days)
    for day in days[:2]:
        train_on(daily, [day])
    lose_step(daily, 12)
    assert "continue on its earlier data first" in the_error(train_on(daily, days[2:], status=2, ranks=2))
    for day in days[1:]:
        train_on(daily, [day])
    assert_same_bits(daily, whole)


def test_a_cut_off_moves_only_with_new_events(new_run, tmp_path):
    run = new_run()
    run.train("train.epochs=1", "data.test_from=1000100000")
    later = ["train.epochs=1", "data.test_from=1000200000"]
    assert "only with new events" in the_error(run.train(*later, flags=["--continue"], status=2))
    run.data = write_ratings(tmp_path / "next.dat", make_events(users=50))
    assert "continuing on new events" in run.train(*later, flags=["--continue"]).stderr


def test_numbers_and_dates_are_read_as_on_the_first_day(tmp_path):
    job = tmp_path / "job.toml"
    columns = 'price = { type = "number", standardize = true }\nday = { type = "time" }\n'
    job.write_text(MINIMAL.read_text().replace("[data.columns]\n", "[data.columns]\n" + columns))
    run = RowRun(tmp_path / "run", None)
    for price, date in [(1, "31/01/2024"), (100, "01/02/2024"), (5, "02/02/2024")]:
        rows = [(key % 2, key, price + 2 * (key % 2), date) for key in range(32)]
        run.data = write_rows(tmp_path / f"{price}.csv", rows, "label,id,price,day")
        run.train("tables.id.evict_clock=data", "tables.id.evict_after=999999", job=job, flags=["--continue"])
    with run.checkpoint() as file:
        assert file["run/sums"].attrs["columns.price.1.mean"] == 2
        assert file["run/counters"].attrs["tables.id.now"] == np.datetime64("2024-02-02", "s").astype(int)


def test_an_event_log_keeps_the_items_and_names_of_earlier_days(new_run, tmp_path):
    run = new_run()
    for prefix, ranks in [("a", 2), ("b", 3), ("", None)]:
        events = [(user, f"{prefix}{item + 1}", time) for user, item, time in make_events(items=20)]
        run.data = write_ratings(tmp_path / f"log{prefix}.dat", events)
        run.train("train.epochs=1", flags=["--continue"], ranks=ranks)
    with run.checkpoint() as file:
        names = sorted(file["tables/item/names"].asstr()[()])
    assert names == sorted(f"{prefix}{item + 1}" for prefix in ("a", "b", "") for item in range(20))


def test_new_data_start_a_new_record_for_early_stopping(stream_run, days):
    run = stream_run()
    stopping = ["early_stopping.metric=auc", "early_stopping.min_change=1", "early_stopping.patience=1"]
    for day, check in pairwise(days):
        done = train_on(run, [day], *stopping, "eval.every=2", f"data.validation={check}")
    assert "out of patience after step 8; keeping step 6" in done.stderr


@pytest.fixture
def donor(stream_run):
    run = stream_run()
    run.go({}, ranks=2)
    return run


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_warm_start_takes_all_that_fits_and_no_optimizer_state(stream_run, donor, device, ranks):
    run = stream_run()
    run.go({"warm_start.from": str(donor.folder), "train.steps": 0, "seed": 5}, ranks=ranks, device=device)
    taken, given = contents(run), contents(donor)
    assert taken.keys() == given.keys()
    for path, values in taken.items():
        is_weight = path.startswith("dense") or path.endswith(("ids", "weights"))
        np.testing.assert_array_equal(values, given[path] if is_weight else 0, path)


def test_a_warm_start_takes_what_is_chosen_and_a_resume_does_without_it(stream_run, donor):
    run, cold = stream_run(), stream_run()
    settings = {"train.steps": 0, "tables.tag.dim": 8}
    cold.go(settings)
    settings |= {"warm_start.from": str(donor.folder)}
    done = run.go(settings | {"warm_start.tables": ["tag=id"]})
    assert done.stderr.count("step-20: table tag=id\n") == 1
    assert run.by_id("weights", "tag") == donor.by_id("weights", "id")
    assert run.by_id("weights", "id") == {}
    with run.checkpoint() as file, cold.checkpoint() as other:
        np.testing.assert_equal(
            *({name: array[()] for name, array in f["dense"].items()} for f in (file, other))
        )
    assert "table id; not taken: table tag, layer logit" in stream_run().go(settings).stderr

    donor.folder.rename(donor.folder.with_name("gone"))
    assert "warm start" not in run.go(settings | {"train.steps": 2}).stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"warm_start.tables": ["tags"]}, "no table 'tags'; did you mean 'tag'"),
        ({"warm_start.tables": ["tag=id"]}, "no table 'id' of width 3"),
        ({"warm_start.layers": ["joined"]}, "no layer 'joined' with weights"),
        ({"warm_start.layers": ["logit"], "tables.tag.dim": 4}, "has the shape"),
        ({"warm_start.tables": []}, "no table or layer is chosen"),
        ({"warm_start.from": "nowhere"}, "nowhere: no such file"),
    ],
)
def test_a_warm_start_that_cannot_be_is_refused(stream_run, donor, settings, words):
    run = stream_run()
    message = the_error(run.go({"warm_start.from": str(donor.folder)} | settings, status=2))
    assert message.startswith("shoal: error: warm_start: ")
    assert words in message
    assert not run.folder.exists()


def test_a_warm_started_run_is_exported_without_its_donor(stream_run, donor, tmp_path):
    run = stream_run()
    run.go({"warm_start.from": str(donor.folder), "train.steps": 1})
    donor.folder.rename(donor.folder.with_name("gone"))
    shoal("export", run.folder, tmp_path / "model.h5")
    assert len(shoal("predict", tmp_path / "model.h5", run.data).stdout.splitlines()) == len(STREAM) + 1
