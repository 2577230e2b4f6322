"""Jobs that rank several candidates in one pass over a user's events."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from candidates_job import CANDIDATES, HEADER, START, CandidateRun, Oracle, by_user, make_log
from conftest import EXAMPLES, near, shoal, the_error, write_rows

LOG = make_log()


@pytest.fixture
def run(tmp_path):
    return CandidateRun(tmp_path / "first", LOG)


def latest_of(log):
    return [(events[:-CANDIDATES], events[-CANDIDATES:]) for events in by_user(log)]


def expect_metrics(result, want):
    assert {name: result[name] for name in want} == near(want, 1e-4)


@pytest.mark.parametrize("actions", ["interleave", "sum"])
def test_a_candidate_scores_as_it_would_alone_and_without_its_rating(run, device, actions):
    result = run.result(f"layers.tokens.actions={actions}", device=device)
    expect_metrics(result, Oracle(run, actions == "interleave").metrics(latest_of(LOG)))


def test_every_event_from_a_cut_off_is_tested_once(run):
    cut_off = START + 120_000
    result = run.result(f"data.test_from={cut_off}", ranks=2)
    samples = []
    for events in by_user(LOG):
        first = sum(time < cut_off for _, _, time, _, _ in events)
        for end in range(len(events), first, -CANDIDATES):
            begin = max(end - CANDIDATES, first)
            samples.append((events[:begin], events[begin:end]))
    expect_metrics(result, Oracle(run).metrics(samples))


def test_a_test_file_follows_the_training_events(tmp_path):
    earlier = [event for history, _ in latest_of(LOG) for event in history]
    later = [event for _, candidates in latest_of(LOG) for event in candidates]
    run = CandidateRun(tmp_path / "split", earlier)
    result = run.result(f"data.test={write_rows(tmp_path / 'test.csv', later, HEADER)}", ranks=3)
    expect_metrics(result, Oracle(run).metrics(latest_of(LOG)))


def test_ranks_and_micro_batches_give_the_same_run(run, tmp_path, device):
    # An epoch's last batch is so short that some ranks have no sample.
    settings = ["layers.encoder.dropout=0.2", "train.batch_size=26"]
    result = run.result(*settings, device=device)
    for ranks, parts in [(1, 3), (2, 1), (3, 2), (4, 1)]:
        other = CandidateRun(tmp_path / f"on{ranks}", LOG)
        assert other.result(*settings, f"train.micro_batches={parts}", ranks=ranks, device=device) == near(
            result, 1e-3
        )
        assert other.losses() == pytest.approx(run.losses(), rel=1e-4)


def test_a_resume_gives_the_same_bits(run, tmp_path, device):
    stopped = CandidateRun(tmp_path / "stopped", LOG)
    run.train(device=device)
    stopped.train("train.steps=3", device=device)
    stopped.resume(device=device)
    np.testing.assert_equal(stopped.state(), run.state())
    evaluated = json.loads(shoal("eval", run.folder, "--device", device, ranks=2).stdout)
    assert evaluated == near(run.lines("test")[-1], 1e-3)


def test_a_changed_rating_is_a_changed_log(run):
    run.train("train.steps=2")
    write_rows(run.data, [(*LOG[0][:3], 6, LOG[0][4]), *LOG[1:]], HEADER)
    assert "events" in the_error(run.resume(status=2))


@pytest.mark.parametrize(
    ("label", "spell"),
    [
        ('positive = ["buy", "cart"]', lambda rating: ["view", "view", "hide", "cart", "buy"][rating - 1]),
        ("positive_bits = 12", lambda rating: [0, 1, 3, 5, 8][rating - 1]),
    ],
)
def test_a_label_may_come_from_a_name_or_a_mask(run, tmp_path, label, spell):
    named = CandidateRun(tmp_path / "named", [])
    write_rows(named.data, [(*event, spell(event[3])) for event in LOG], f"{HEADER},action")
    assert named.result(f'data.columns.liked={{type = "label", from = "action", {label}}}') == run.result()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("data.candidates=0", ["known_ahead"]),
        ("layers.encoder.type=hstu", ["layers.encoder", "for retrieval"]),
        ('layers.logit.inputs=["encoder"]', ["layers.like", "candidates"]),
        ('layers.tokens.inputs=["items"]', ["layers.tokens", "the action"]),
        ('layers.tokens.inputs=["items", "where"]', ["layers.tokens", "width 8", "has 3"]),
        ("layers.encoder.max_length=16", ["layers.encoder", "17"]),
        ("layers.when.periods=[24]", ["layers.when", "a period for each"]),
        ("data.columns.rating.standardize=true", ["standardize", "log1p"]),
        ("data.columns.liked.positive_bits=2", ["liked", "only one of"]),
        ("data.columns.rating.known_ahead=true", ["data.columns.rating", "answer", "'liked'"]),
        ("layers.placed.positions=1", ["layers.placed.positions", "2"]),
        ("data.columns.place.from=city", ["log.csv", "city"]),
    ],
)
def test_a_job_that_cannot_work_is_refused(run, setting, words):
    error = the_error(run.train(setting, status=2))
    assert all(word in error for word in words), error


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("data.columns.place.known_ahead=false", "'where' is the same for all candidates"),
        ('data.columns.liked={type = "label", from = "rating", positive = ["5", "6"]}', 'no event has "6"'),
    ],
)
def test_a_likely_mistake_gets_one_warning(run, setting, words):
    warnings = [line for line in run.train(setting, ranks=2).stderr.splitlines() if "warning" in line]
    assert [words in warning for warning in warnings] == [True], warnings


def test_lists_give_the_same_run_unless_a_row_has_one_outcome(run, tmp_path):
    users = [list(zip(*events, strict=True)) for events in by_user(LOG)]
    columns = {name: [own[c] for own in users] for c, name in enumerate(HEADER.split(","))}
    columns["user"] = [ids[0] for ids in columns["user"]]
    listed, path = CandidateRun(tmp_path / "listed", []), tmp_path / "lists.parquet"
    pq.write_table(pa.table(columns | {"rating": [ratings[-1] for ratings in columns["rating"]]}), path)
    assert "give the answer away" in the_error(listed.train(f"data.train={path}", status=2))
    pq.write_table(pa.table(columns), path)
    assert listed.result(f"data.train={path}") == run.result()


def test_bf16_stays_near_fp32_with_odd_widths_and_micro_batches(run, tmp_path, device):
    settings = ["tables.item.dim=12", "layers.action.dims=[5, 12]", "optimizer.learning_rate=0.001"]
    other = CandidateRun(tmp_path / "bf16", LOG)
    run.train(*settings, "train.steps=20")
    other.train(*settings, "train.steps=20", "train.precision=bf16", "train.micro_batches=3", device=device)
    assert other.losses() == pytest.approx(run.losses(), rel=0.03)


def test_a_bad_rating_has_its_file_line_and_column(run):
    write_rows(run.data, [*LOG, (1, 2, START, "good", 0)], HEADER)
    assert f"log.csv, line {len(LOG) + 2}, column 4" in the_error(run.train(status=2, ranks=2))


def test_the_example_learns_from_the_history_how_a_user_rates(tmp_path, device):
    generator = random.Random(3)
    ratings, users = tmp_path / "ratings.dat", tmp_path / "users.dat"
    ratings.write_text(
        "".join(
            f"{user}::{generator.randrange(30)}::{generator.randint(1, 2) + 3 * (user % 2)}::{START + time}\n"
            for user in range(60)
            for time in range(50)
        )
    )
    users.write_text("".join(f"{user}::F::18::4::12345\n" for user in range(60)))
    sets = [f"data.train={ratings}", f"data.side.users.file={users}", "train.batch_size=16", "train.epochs=3"]
    job = EXAMPLES / "movielens_hstu_ranking.toml"
    done = shoal("train", job, "--out", tmp_path / "run", "--device", device, *(f"--set={s}" for s in sets))
    assert json.loads(done.stdout)["liked.auc"] > 0.95
