"""Runs that end with their best step."""

import json
import random
import shutil
import subprocess
import time

import pytest
from conftest import RowRun, command_line, near, shoal, the_error, write_rows

# An epoch has three steps. The rate is so high that the model soon gets worse.
EVENTS = [
    "data.hold_out_validation=true",
    "early_stopping.metric=mrr",
    "early_stopping.patience=2",
    "optimizer.learning_rate=0.03",
    "train.epochs=40",
    "train.log_every=5",
]


def log_of(run):
    return (run.folder / "metrics.jsonl").read_text()


def link(run, name):
    return run.folder / "checkpoints" / name


def move_link(run, name, step):
    link(run, name).unlink()
    link(run, name).symlink_to(f"step-{step}")


def best_step(run, metric):
    return max(run.lines("validation"), key=lambda line: line[metric])["step"]


def assert_ends_at(run, done, step):
    result = json.loads(done.stdout)
    assert (result["step"], result["split"]) == (step, "test")
    assert log_of(run).endswith(done.stdout.replace("\r", ""))
    assert link(run, "latest").resolve().name == f"step-{step}"
    assert json.loads(shoal("eval", run.folder, "--device", "cpu").stdout) == near(result, rel=1e-5)


def test_a_run_stops_and_a_resume_loses_nothing(new_run):
    run = new_run()
    done = run.train(*EVENTS, ranks=2)
    checked = [line["step"] for line in run.lines("validation")]
    assert checked == list(range(3, checked[-1] + 1, 3))
    assert checked[-1] < 120
    assert best_step(run, "mrr") == checked[-3]
    assert_ends_at(run, done, checked[-3])

    before = run.files()
    assert run.resume(*EVENTS, ranks=2).stdout == done.stdout
    assert run.files() == before
    assert "keeps the metric" in the_error(run.resume(*EVENTS, "early_stopping.metric=hr@10", status=2))


def test_a_run_that_is_made_longer_ends_as_a_long_one(new_run):
    """Step 4 is not checked in the long run, so it must leave no trace in the record."""
    patient = [*EVENTS, "early_stopping.patience=3"]
    whole, parts = new_run(), new_run()
    want = whole.train(*patient)
    short = parts.train(*EVENTS, "train.steps=4")
    assert [line["step"] for line in parts.lines("validation")] == [3, 4]
    assert_ends_at(parts, short, best_step(parts, "mrr"))
    parts.resume(*EVENTS)
    assert parts.resume(*patient).stdout == want.stdout
    assert [line for line in parts.lines("validation") if line["step"] != 4] == whole.lines("validation")
    assert log_of(parts).endswith(want.stdout)


def test_a_run_killed_anywhere_ends_the_same(new_run):
    settings = [*EVENTS, "eval.every=2", "train.checkpoint_every=3"]
    whole, killed = new_run(), new_run()
    want = whole.train(*settings).stdout
    best, last = json.loads(want)["step"], whole.lines("train")[-1]["step"]
    assert last == best + 4

    def assert_resumes():
        assert killed.resume(*settings).stdout == want
        assert log_of(killed) == log_of(whole)
        assert link(killed, "latest").resolve().name == f"step-{best}"

    with subprocess.Popen(command_line(*killed.arguments(*settings)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not link(killed, f"step-{best}").exists():
            time.sleep(0.001)
        process.kill()
    assert_resumes()

    # What a kill leaves after the last save and after each link, and between the best step and the last.
    for latest, has_last in [(last, False), (last, True), (best, True), (round(best / 3 + 1) * 3, False)]:
        (killed.folder / "metrics.jsonl").write_text(log_of(whole).removesuffix(want))
        move_link(killed, "latest", latest)
        if not has_last:
            link(killed, "last").unlink()
        assert_resumes()


def test_a_copy_that_followed_links_resumes(new_run):
    run, copy = new_run(), new_run()
    done = run.train(*EVENTS, "train.steps=9", "early_stopping.min_change=1")
    assert_ends_at(run, done, 3)
    shutil.copytree(run.folder, copy.folder)
    assert copy.resume(*EVENTS, "train.steps=9", "early_stopping.min_change=1").stdout == done.stdout
    assert log_of(copy) == log_of(run)

    plain = copy.resume("data.hold_out_validation=true", "train.steps=10")
    assert "resuming after step 9" in plain.stderr
    assert_ends_at(copy, plain, 10)
    assert not link(copy, "last").exists()

    shutil.rmtree(link(run, "step-9"))
    assert "resuming after step 3" in run.resume(*EVENTS, "train.steps=4").stderr


def test_rows_end_with_their_lowest_loss(tmp_path):
    """The labels are noise, which the model learns by heart."""
    generator = random.Random(1)
    rows = [(generator.randrange(2), generator.randrange(60)) for _ in range(200)]
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", rows))
    settings = ["early_stopping.metric=log_loss", "eval.every=4", "train.epochs=50"]
    assert "data.validation_fraction" in the_error(run.train(*settings, status=2))

    settings.append("data.validation_fraction=0.3")
    result = json.loads(run.train(*settings, ranks=3).stdout)
    assert result == min(run.lines("validation"), key=lambda line: line["log_loss"])
    assert run.lines("validation")[-1]["step"] == result["step"] + 12
    assert json.loads(run.resume(*settings, ranks=2).stdout) == result
    tested = json.loads(shoal("eval", run.folder, "--set", f"data.test={run.data}").stdout)
    assert tested["step"] == result["step"]


def test_a_split_with_one_label_loses_no_training_and_is_not_swapped_later(tmp_path):
    rows = [(key % 2, key) for key in range(32)]
    run = RowRun(tmp_path / "run", write_rows(tmp_path / "rows.csv", rows))
    ones, mixed, other = (
        f"data.validation={write_rows(tmp_path / f'{step}.csv', rows[1::step])}" for step in (2, 3, 5)
    )
    settings = ["early_stopping.metric=loss.auc", "train.epochs=2"]
    done = run.train(*settings, ones, ranks=2, status=2)
    assert "have one label" in done.stderr
    assert "the checkpoint of step 2 is intact" in the_error(done)
    assert "resuming after step 2" in run.resume(*settings, mixed).stderr
    assert "a resumed run keeps them" in the_error(run.resume(*settings, other, status=2))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("data.hold_out_validation=false", "needs a validation split; set data.hold_out_validation"),
        ("early_stopping.metric=auc", "no metric 'auc'; it has hr@10, "),
        ("early_stopping.patience=0", "early_stopping.patience"),
    ],
)
def test_what_cannot_work_is_refused_before_training(new_run, change, words):
    run = new_run()
    assert words in the_error(run.train(*EVENTS, change, status=2))
    assert not run.folder.exists()
