import json
import os
import signal
import subprocess
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clicks import assert_alike, in_batches, make_events, make_job, make_rows, state_of
from conftest import EXAMPLES, run_python

import shoal

ROWS = make_rows(160)


def log_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def final_state(folder):
    return state_of(shoal.Model.load(folder, device="cpu"))


def test_a_run_is_that_of_the_command(tmp_path, device):
    rows = tmp_path / "rows.parquet"
    pq.write_table(ROWS, rows)
    job = make_job()
    job.update({"train.shuffle": True, "data.train": rows, "data.test": rows})
    (tmp_path / "job.toml").write_text(job.to_toml())
    command = [os.environ["SHOAL"], "train", tmp_path / "job.toml", "--out", tmp_path / "command"]
    printed = json.loads(subprocess.check_output([*command, "--device", device]))
    steps, lines = [], []
    line = shoal.train(
        tmp_path / "job.toml",
        tmp_path / "python",
        device=device,
        on_step=lambda run: steps.append((run.step, run.loss)),
        on_metrics=lambda run, metrics: lines.append(metrics),
    )
    assert line == printed == shoal.evaluate(tmp_path / "python", device=device)
    assert lines == log_of(tmp_path / "python") == log_of(tmp_path / "command")
    assert steps == [(each["step"], pytest.approx(each["loss"])) for each in lines[:-1]]
    in_memory = shoal.train(
        job, tmp_path / "memory", data=iter(in_batches(ROWS, 7)), test=ROWS, device=device
    )
    assert in_memory == printed


def test_an_event_log_in_memory_becomes_predictions(tmp_path, device):
    events = make_events()
    overrides = {"train.epochs": 30, "train.precision": "fp32", "layers.loss.negatives": 16}
    job = shoal.Job.load(EXAMPLES / "movielens_hstu.toml", overrides | {"data.max_history": 12})
    line = shoal.train(job, tmp_path / "run", data=events, device=device)
    assert line["hr@10"] > 0.9
    model = tmp_path / "model.h5"
    shoal.export(tmp_path / "run", model, precision={"item": "fp16"})
    assert shoal.evaluate(model, device=device)["hr@10"] == pytest.approx(line["hr@10"], abs=0.03)
    top = shoal.predict(model, events, top=3, device=device).to_pylist()
    predictor = shoal.Predictor(model, device=device)
    found = predictor.retrieve({name: values[:12] for name, values in events.items()}, 3)
    assert predictor.task == "retrieve"
    assert found == [(row["item"], pytest.approx(row["score"], abs=1e-3)) for row in top[:3]]
    with pytest.raises(shoal.InputError, match="reads histories"):
        predictor.score(ROWS)


def test_finish_ends_the_run_as_its_last_step_would(tmp_path, device):
    job = make_job()
    job.update({"train.log_every": 3, "train.checkpoint_every": 2})

    def finish_at_four(run):
        if run.step == 4:
            run.finish()

    line = shoal.train(job, tmp_path / "cut", data=ROWS, test=ROWS, device=device, on_step=finish_at_four)
    job["train.steps"] = 4
    assert line == shoal.train(job, tmp_path / "short", data=ROWS, test=ROWS, device=device)
    assert log_of(tmp_path / "cut") == log_of(tmp_path / "short")
    del job["train.steps"]
    assert shoal.train(job, tmp_path / "cut", data=ROWS[:32], continue_run=True, device=device)["step"] == 6


def test_rows_written_by_a_callback_reach_the_increments(tmp_path, device):
    job = make_job()
    job.update({"train.checkpoint_every": 1, "checkpoints.increments": 20})
    kept = []

    def write(run):
        kept.append(run)
        if run.step in (2, 5):
            run.tables["ids"].write([12345], np.full((1, 6), run.step, np.float32))
        if run.step == 7:
            shoal.export(tmp_path, tmp_path / "meanwhile.h5")

    shoal.train(job, tmp_path, data=ROWS, device=device, on_step=write)
    for step, value in [(1, 0), (2, 2), (4, 2), (5, 5), (7, 5)]:
        model = shoal.Model.load(tmp_path / "checkpoints" / f"step-{step}", device="cpu")
        assert model.tables["ids"].read([12345]).tolist() == [[value] * 6]
    with pytest.raises(shoal.Error, match="only while it trains"):
        kept[0].parameters()


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_a_callback_loses_no_step(tmp_path, device, error):
    def fail_at_three(run):
        if run.step == 3:
            raise error

    with pytest.raises(error):
        shoal.train(make_job(), tmp_path / "run", data=ROWS, device=device, on_step=fail_at_three)
    assert shoal.inspect(tmp_path / "run")["step"] == 3
    shoal.train(make_job(), tmp_path / "run", data=ROWS, device=device, resume=True)
    shoal.train(make_job(), tmp_path / "whole", data=ROWS, device=device)
    assert_alike(final_state(tmp_path / "run"), final_state(tmp_path / "whole"))


def test_refused_runs_leave_nothing(tmp_path):
    shoal.train(make_job(), tmp_path, data=ROWS, device="cpu")
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(shoal.InputError, match="holds a run"):
        shoal.train(make_job(), tmp_path, data=ROWS.slice(1), test=ROWS, device="cpu")
    with pytest.raises(shoal.InputError, match="a batch has the columns"):
        shoal.train(make_job(), tmp_path, data=[ROWS, ROWS.drop_columns("tags")], device="cpu")
    with pytest.raises(TypeError, match="on_step"):
        shoal.train(make_job(), tmp_path, data=ROWS, on_step=3)
    assert files == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def start_another(_run):
        shoal.train(make_job(), tmp_path / "inner", data=ROWS, device="cpu")

    with pytest.raises(shoal.InputError, match="cannot start another run"):
        shoal.train(make_job(), tmp_path / "outer", data=ROWS, device="cpu", on_step=start_another)


def test_later_batches_may_widen_a_type_but_not_change_it(tmp_path):
    first = {"label": [0, 1], "user": [1, 2], "item": [7, 8], "tags": [[], []], "price": [1, 2]}
    second = first | {"tags": [[3], None], "price": [0.5, 1.5]}
    whole = {name: first[name] + second[name] for name in first}
    line = shoal.train(make_job(), tmp_path / "cut", data=[first, second], device="cpu")
    assert line == shoal.train(make_job(), tmp_path / "whole", data=whole, device="cpu")
    assert line == shoal.train(make_job(), tmp_path / "files", data=tmp_path.glob("cut/data/*"), device="cpu")
    with pytest.raises(shoal.InputError, match=r"do not fit together.*item"):
        shoal.train(make_job(), tmp_path / "odd", data=[first, first | {"item": ["007", "8"]}], device="cpu")


def test_messages_speak_of_keywords_and_not_of_flags(tmp_path):
    run, model = tmp_path / "run", tmp_path / "model.h5"
    shoal.train(make_job(), run, data=ROWS, device="cpu")
    shoal.export(run, model)
    for words, call in {
        "add resume=True": lambda: shoal.train(make_job(), run, data=ROWS),
        "continue_run=True": lambda: shoal.train(make_job(), run, data=ROWS.slice(1), resume=True),
        "data.test": lambda: shoal.evaluate(run),
        "precision": lambda: shoal.export(run, model, precision="int3"),
        "outputs": lambda: shoal.export(run, model, outputs="none"),
        "top": lambda: shoal.predict(model, ROWS, top=3),
        "^the data: found no column": lambda: shoal.predict(model, ROWS.drop_columns("price")),
    }.items():
        with pytest.raises(shoal.InputError, match=words) as refusal:
            call()
        assert "--" not in str(refusal.value)


def test_a_signal_lets_a_callback_end(tmp_path):
    seen = []

    def signal_at_two(run):
        if run.step == 2:
            signal.raise_signal(signal.SIGUSR1)
        seen.append(run.step)

    with pytest.raises(shoal.Stopped):
        shoal.train(make_job(), tmp_path, data=ROWS, device="cpu", on_step=signal_at_two)
    assert (seen, shoal.inspect(tmp_path)["step"]) == ([1, 2], 2)


def test_a_program_ends_in_order_while_its_daemons_work(tmp_path):
    script = """
        import sys, threading, shoal
        from clicks import make_job, make_rows
        rows, job, began = make_rows(3000), make_job(), threading.Event()
        shoal.export(shoal.Model(job, device="cpu").save(sys.argv[1]), sys.argv[1] + "/model.h5")
        predictor = shoal.Predictor(sys.argv[1] + "/model.h5")
        job["train.steps"] = 10**9
        def serve():
            while True:
                predictor.score(rows)
        def train():
            shoal.train(job, sys.argv[1] + "/run", data=rows, device="cpu", on_metrics=lambda *_: began.set())
        for work in (serve, train):
            threading.Thread(target=work, daemon=True).start()
        began.wait()
    """
    run_python(script, tmp_path)
    assert shoal.inspect(tmp_path / "run", verify=True)["step"] >= 1


def test_a_forked_child_serves_with_its_parents_predictor(tmp_path):
    script = """
        import os, signal, sys, shoal
        from clicks import make_job, make_rows
        rows = make_rows(5000)
        shoal.export(shoal.Model(make_job(), device="cpu").save(sys.argv[1]), sys.argv[1] + "/model.h5")
        predictor = shoal.Predictor(sys.argv[1] + "/model.h5", threads_per_request=2)
        scores = predictor.score(rows)
        if os.fork() == 0:
            signal.alarm(60)
            sys.exit(0 if (predictor.score(rows) == scores).all() else 1)
        assert os.wait()[1] == 0
    """
    run_python(script, tmp_path)


# A thread that needs the GIL waits for the log to grow, and then signals a run that would never end.
SIGNALLED = """
    import os, pathlib, signal, sys, threading, time, shoal
    from clicks import make_job, make_rows
    folder, number = pathlib.Path(sys.argv[1]), int(sys.argv[2])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def send():
        while not (folder / "metrics.jsonl").exists() or (folder / "metrics.jsonl").stat().st_size < 2000:
            time.sleep(0.01)
        os.kill(os.getpid(), number)
    if shoal.rank() == shoal.size() - 1:
        threading.Thread(target=send).start()
    job = make_job()
    job.update({"train.steps": 10**9, "train.checkpoint_every": 0})
    try:
        shoal.train(job, folder, data=make_rows(160), device=sys.argv[3])
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize(
    ("number", "ranks", "status"),
    [(signal.SIGINT, None, 0), (signal.SIGTERM, None, 75), (signal.SIGUSR1, 2, 75)],
)
def test_a_signal_saves_and_stops(tmp_path, device, number, ranks, status):
    done = run_python(SIGNALLED, tmp_path, int(number), device, ranks=ranks, status=status)
    assert ("interrupted" in done.stdout) == (number == signal.SIGINT)
    assert shoal.inspect(tmp_path, verify=True)["step"] == log_of(tmp_path)[-1]["step"] > 1


def test_a_signal_handler_can_cut_other_work_short(tmp_path):
    job = make_job()
    job.update({"layers.mlp.dims": [1024] * 4, "train.steps": 1})
    shoal.train(job, tmp_path / "run", data=ROWS, device="cpu")
    shoal.export(tmp_path / "run", tmp_path / "model.h5")
    pq.write_table(pa.concat_tables([ROWS] * 5000), tmp_path / "many.parquet")

    def ring(_number, _frame):
        raise TimeoutError

    earlier = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(TimeoutError):
            shoal.predict(
                tmp_path / "model.h5", tmp_path / "many.parquet", out=tmp_path / "all.csv", device="cpu"
            )
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert not (tmp_path / "all.csv").exists()


def test_threads_share_a_predictor_and_take_turns_at_models(tmp_path, device):
    model = shoal.Model(make_job(), device=device)
    losses = model.fit(in_batches(ROWS, 16))
    shoal.export(model.save(tmp_path / "run"), tmp_path / "model.h5", precision="int8")
    predictor = shoal.Predictor(tmp_path / "model.h5", device=device)
    results = []

    def work():
        scores = {predictor.score(ROWS).tobytes() for _ in range(20)}
        results.append((scores, shoal.Model(make_job(), device=device).fit(in_batches(ROWS, 16))))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [({predictor.score(ROWS).tobytes()}, losses)] * 4
