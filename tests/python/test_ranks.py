"""Whole programs under mpirun."""

import json

import pytest
from clicks import make_job, make_rows
from conftest import run_python

import shoal

PIPELINE = """
    import json, pathlib, sys
    if sys.argv[3] == "before":
        from mpi4py import MPI
    import shoal
    from clicks import make_job, make_rows
    folder, device, rank = pathlib.Path(sys.argv[1]), sys.argv[2], shoal.rank()
    sizes, rows = [], make_rows(100)
    def count(run):
        sizes.append(run.tables["ids"].size())
        if rank == shoal.size() - 1 and run.step == 5:
            run.finish()
    share = 100 // max(shoal.size() - 1, 1) + 1
    data = rows.slice(rank * share, share) or None
    line = shoal.train(make_job(), folder / "run", data=data, test=rows, device=device, on_step=count)
    shoal.export(folder / "run", folder / "model.h5")
    assert abs(shoal.evaluate(folder / "model.h5", device=device)["auc"] - line["auc"]) < 1e-3
    whole = shoal.predict(folder / "model.h5", folder / "run" / "data", device=device)
    assert (whole is None) == (rank > 0)
    mine = shoal.predict(folder / "model.h5", rows.slice(rank, 1), device=device)["score"][0].as_py()
    if sys.argv[3] != "without":
        from mpi4py import MPI
        assert MPI.COMM_WORLD.allgather(line) == [line] * shoal.size()
        scores = MPI.COMM_WORLD.gather(mine)
        assert rank > 0 or all(abs(a - b) < 1e-5 for a, b in zip(scores, whole["score"].to_pylist()))
    if rank == 0:
        print(json.dumps([line, sizes]))
"""


@pytest.mark.parametrize(("ranks", "mpi4py"), [(1, "without"), (2, "before"), (3, "after"), (4, "without")])
def test_a_script_gives_one_result_beside_mpi4py(tmp_path, device, ranks, mpi4py):
    if mpi4py != "without":
        pytest.importorskip("mpi4py")
    line, sizes = json.loads(run_python(PIPELINE, tmp_path, device, mpi4py, ranks=ranks).stdout)
    job, rows, alone = make_job(), make_rows(100), []
    job["train.steps"] = 5

    def count(run):
        alone.append(run.tables["ids"].size())

    wanted = shoal.train(job, tmp_path / "alone", data=rows, test=rows, device=device, on_step=count)
    assert (line, sizes) == (pytest.approx(wanted, rel=1e-3), alone)


START = """
import sys, shoal
from clicks import make_job, make_rows
model, rows, is_odd = shoal.Model(make_job(), device="cpu"), make_rows(8), shoal.rank() == 1
"""


def test_one_ranks_bad_batch_is_every_ranks_error():
    script = """
for batch, words in [(3, "TypeError: expected a batch"), (rows.drop_columns("tags"), 'no column "tags"')]:
    try:
        model.step(batch if is_odd else rows)
        sys.exit("no error")
    except (TypeError, shoal.InputError) as error:
        assert is_odd or (str(error).startswith("rank 1: ") and words in str(error)), error
model.step(rows)
assert model.steps == 1
"""
    run_python(START + script, ranks=3)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            "model.predict(rows) if is_odd else model.step(rows)",
            "rank 0 is at step of model 1 and rank 1 at predict",
        ),
        ("is_odd or model.step(rows)", "and rank 1 at the end of the program"),
        ("(model, shoal.Model(make_job()))[is_odd].step(rows)", "model 1 and rank 1 at step of model 2"),
        ("model.save(f'folder{shoal.rank()}')", "in folder0 and rank 1 at save of model 1 in folder1"),
        ("shoal.predict('model.h5', rows, out='scores.csv')", "needs a file of its own"),
        ("sys.exit('no good') if is_odd else __import__('time').sleep(1000)", "has ended with status 1"),
        ("1 / (not is_odd); model.step(rows)", "ZeroDivisionError"),
        ("shoal.Model(make_job(admit_count=1 + is_odd))", "all ranks need the same job"),
    ],
)
def test_ranks_that_part_ways_end_and_say_why(tmp_path, script, words):
    assert words in run_python(START + script, ranks=2, status=1, cwd=tmp_path).stderr


def test_one_ranks_failing_callback_saves_the_run(tmp_path):
    script = """
def watch(run):
    1 / (not is_odd or run.step < 2)
    run.tables["ids"].size()
shoal.train(make_job(), sys.argv[1], data=make_rows(100), device="cpu", on_step=watch)
"""
    assert "ZeroDivisionError" in run_python(START + script, tmp_path, ranks=2, status=1).stderr
    assert shoal.inspect(tmp_path, verify=True)["step"] == 2
