import shutil
import subprocess
import time

import numpy as np
import pytest
from conftest import command_line, make_events, the_error, write_ratings

FP32 = "train.precision=fp32"


def assert_same_bits(run, other):
    assert run.lines("train") == other.lines("train")
    assert run.lines("test")[-1] == other.lines("test")[-1]
    state, other_state = run.state(), other.state()
    for name, values in state.items():
        np.testing.assert_array_equal(values, other_state[name], name)


@pytest.mark.parametrize("ranks", [None, 3])
def test_stopping_and_resuming_gives_the_same_bits(new_run, device, ranks):
    settings = ["optimizer.warmup_steps=6", "optimizer.clip_norm=1"]
    whole, parts = new_run(), new_run()
    whole.train("train.steps=11", *settings, ranks=ranks, device=device)
    for steps in (4, 11):
        parts.resume(f"train.steps={steps}", *settings, ranks=ranks, device=device)
    assert_same_bits(parts, whole)


def test_a_killed_run_resumes_to_the_same_bits(new_run):
    settings = ["train.epochs=12", "train.checkpoint_every=2", "train.log_every=5"]
    whole, killed = new_run(), new_run()
    whole.train(*settings)
    with subprocess.Popen(command_line(*killed.arguments(*settings)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (killed.folder / "checkpoints" / "step-6").exists():
            time.sleep(0.001)
        process.kill()
    assert "resuming after step" in killed.resume(*settings).stderr
    assert_same_bits(killed, whole)


def test_a_run_resumes_on_any_number_of_ranks(new_run, device):
    whole, parts = new_run(), new_run()
    whole.train("train.steps=12", FP32, device=device)
    for steps, ranks in [(3, 4), (6, 2), (9, None), (12, 3)]:
        parts.resume(f"train.steps={steps}", FP32, ranks=ranks, device=device)
    assert parts.losses() == pytest.approx(whole.losses(), rel=1e-4)


def test_a_run_moves_between_cpu_and_cuda(new_run, gpu):
    whole, parts = new_run(), new_run()
    whole.train("train.steps=12")
    for steps, device in [(4, "cpu"), (8, gpu), (12, "cpu")]:
        parts.resume(f"train.steps={steps}", FP32, device=device)
    assert parts.losses() == pytest.approx(whole.losses(), rel=1e-4)


def test_resuming_a_finished_run_changes_nothing(new_run):
    run = new_run()
    first = run.train("train.epochs=1")
    before = run.files()
    assert run.resume("train.epochs=1").stdout == first.stdout
    assert run.files() == before


def test_moved_data_and_a_new_learning_rate_are_accepted(new_run, tmp_path):
    run = new_run()
    run.train("train.steps=2")
    run.data = shutil.copy(run.data, tmp_path / "moved.dat")
    done = run.resume("train.steps=3", "optimizer.learning_rate=0.5e-3")
    assert "optimizer.learning_rate is" in done.stderr
    assert [line["learning_rate"] for line in run.lines("train")] == [1e-3, 1e-3, 0.5e-3]


@pytest.mark.parametrize(
    "change",
    [
        "layers.encoder.blocks=3",
        "layers.encoder.dropout=0.1",
        "seed=2",
        "data.max_history=9",
        "optimizer.type=sgd",
    ],
)
def test_a_changed_model_or_order_is_refused(new_run, change):
    run = new_run()
    run.train("train.steps=2")
    before = run.files()
    assert change.split("=")[0] in the_error(run.resume("train.steps=4", change, status=2))
    assert run.files() == before


def test_changed_events_are_refused(new_run, tmp_path):
    run = new_run()
    run.train("train.steps=2")
    run.data = write_ratings(tmp_path / "other.dat", make_events()[:-1])
    assert "not the events" in the_error(run.resume("train.steps=4", status=2, ranks=2))


def test_a_run_is_not_overwritten_without_resume(new_run):
    run = new_run()
    run.train("train.steps=2")
    before = run.files()
    assert "--resume" in the_error(run.train("train.steps=2", status=2, ranks=2))
    assert run.files() == before


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint_good(new_run, device):
    run = new_run()
    run.train("train.steps=3", device=device)
    good = run.state()
    settings = ["train.steps=60", "train.log_every=20", "optimizer.learning_rate=1e38"]
    message = the_error(run.resume(*settings, status=1, ranks=2, device=device))
    assert "not finite" in message
    assert "step 3 is intact" in message
    np.testing.assert_array_equal(run.state()["weights"], good["weights"])
    run.resume("train.steps=5", device=device)
    assert [line["step"] for line in run.lines("train")] == [1, 2, 3, 4, 5]


def test_weights_that_overflow_are_not_saved(new_run):
    run = new_run()
    run.train("train.steps=3")
    message = the_error(run.resume("train.steps=4", "optimizer.learning_rate=1e36", status=1))
    assert "step 3 is intact" in message
    assert not (run.folder / "checkpoints" / "step-4").exists()


def test_of_two_jobs_that_start_together_one_is_refused(new_run):
    run = new_run()
    jobs = [subprocess.Popen(command_line(*run.arguments("train.steps=3"))) for _ in range(2)]
    assert sorted(job.wait() for job in jobs) == [0, 2]
    assert len(run.losses()) == 3


def test_new_evaluation_settings_reach_the_log(new_run):
    run = new_run()
    run.train("train.steps=1")
    run.resume("train.steps=1", "eval.top_k=3")
    assert "hr@3" in run.lines("test")[-1]
