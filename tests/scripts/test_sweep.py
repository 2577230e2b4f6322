"""scripts/sweep."""

import csv
import io
import json
import statistics

import pytest
from harness import MINIMAL, job_on, placements_of

from cluster.run_folder import Orders, RunFolder
from experiments import tables
from experiments.grid import Axis, Point, Trial, parse_axis, trials_of
from experiments.summary import summarize
from experiments.throughput import samples_per_second

PRINTS_RESULT = """echo '{"step":9,"split":"train","loss":0.5,"learning_rate":0.1}'"""


def results_of(shell):
    with (shell.run / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def attempts_of(shell):
    return {run.name: len(placements_of(run)) for run in shell.run.iterdir() if run.is_dir()}


def last_line(run):
    return json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])


def test_a_grid_ends_with_means_over_seeds_and_can_grow(shell, clicks):
    job = [*job_on(clicks, f"data.test={clicks}", "train.steps=20"), "--seeds=1,2"]
    shell.sweep(*job, "--vary=tables.id.dim=4").ends_with(0)
    sweep = shell.sweep(*job, "--vary=tables.id.dim=2,4").ends_with(0)

    assert "4 runs, 2 finished already" in sweep.errors
    assert list(attempts_of(shell).values()) == [1, 1, 1, 1]
    assert [row["tables.id.dim"] for row in results_of(shell)] == ["2", "4"]
    for row, line in zip(results_of(shell), sweep.output.splitlines()[1:], strict=True):
        runs = [shell.run / f"seed={seed},tables.id.dim={row['tables.id.dim']}" for seed in (1, 2)]
        losses = [last_line(run)["log_loss"] for run in runs]
        mean, deviation = statistics.mean(losses), statistics.stdev(losses)
        assert deviation > 0
        assert float(row["samples/s"]) > 0
        assert (float(row["log_loss"]), float(row["log_loss sd"])) == pytest.approx((mean, deviation))
        assert f"{mean:.4f} ± {deviation:.4f}" in line

    changed = shell.sweep(*job, "--vary=tables.id.dim=2,4", "--set=train.epochs=2").ends_with(2)
    assert "was run with another --set train.epochs" in changed.errors


def test_a_stopped_sweep_resumes_and_a_failed_run_spares_the_others(shell, stand_in):
    stand_in.does(f"""
        case $run-$attempt in
          *seed=1-1) exit 1 ;;
          *seed=3-1) trap 'save 7; exit 75' USR1; linger ;;
        esac
        {PRINTS_RESULT}""")
    options = [MINIMAL, "--seeds=1,2,3", "--restarts=0"]
    sweep = shell.sweep(*options)
    sweep.wait_for(lambda: "lingering" in sweep.errors, "the third run")
    sweep.process.terminate()
    sweep.ends_with(75)
    assert results_of(shell) == [{"runs": "1", "loss": "0.5", "loss sd": ""}]

    shell.sweep(*options).ends_with(0)
    assert attempts_of(shell) == {"seed=1": 2, "seed=2": 1, "seed=3": 2}
    assert results_of(shell) == [{"runs": "3", "loss": "0.5", "loss sd": "0.0"}]


def test_a_typing_error_can_be_corrected_in_the_same_folder(shell, clicks):
    assert "run did not finish" in shell.sweep(*job_on(clicks, "train.stepz=1")).ends_with(2).errors
    shell.sweep(*job_on(clicks, "train.steps=1")).ends_with(0)


@pytest.mark.parametrize(("scaling", "batch_sizes"), [("strong", ["16", "16"]), ("weak", ["32", "64"])])
def test_scaling_compares_steady_throughput(shell, stand_in, clicks, scaling, batch_sizes):
    stand_in.does(f"""
        [ $rank = 0 ] || exit 0
        printf '%s\\n' "$@" | sed -n 's/.*batch_size=//p' | tail -n 1 >"$run/batch"
        printf '{{"step":%d,"samples_per_second":%d}}\\n' 10 1 20 $((500 + 250 * OMPI_COMM_WORLD_SIZE)) \\
          >"$run/timing.jsonl"
        {PRINTS_RESULT}""")

    sweep = shell.sweep(*job_on(clicks), "--ranks=2,4", f"--scaling={scaling}").ends_with(0)

    assert [(shell.run / f"ranks={ranks}" / "batch").read_text().strip() for ranks in (2, 4)] == batch_sizes
    assert [line.split() for line in sweep.output.splitlines()] == [
        ["ranks", "runs", "loss", "samples/s", "speed-up", "efficiency"],
        ["2", "1", "0.5000", "1,000", "1.00", "100%"],
        ["4", "1", "0.5000", "1,500", "1.50", "75%"],
    ]


def test_no_start_counts_as_training(tmp_path):
    run = RunFolder(tmp_path)
    assert samples_per_second(run) is None
    for step in (0, 25):
        run.new_attempt().begin(Orders([], "", {}, bind_to_gpus=False, from_step=step))
    rates = {10: 1, 20: 100, 30: 2, 40: 110}
    lines = [json.dumps({"step": step, "samples_per_second": rate}) for step, rate in rates.items()]
    (tmp_path / "timing.jsonl").write_text("\n".join([*lines, '{"step": 50, "sam']))
    assert samples_per_second(run) == 105


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--vary=dim"], "expected KEY=A,B"),
        (["--vary=dim=1,,2"], "dim has an empty value"),
        (["--vary=dim=1,1"], "dim has a value twice"),
        (["--vary=dims=[1,2"], "not closed"),
        (["--vary=dim=1,2", "--set=dim=3"], "dim is given by --set and again by --vary"),
        (["--vary=seed=1,2", "--seeds=3"], "seed is given by --vary and again by --seeds"),
        (["--seeds=1,x"], "expected a whole number, not 'x'"),
        (["--scaling=weak"], "needs two rank counts"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(shell, arguments, cause):
    assert cause in shell.sweep(MINIMAL, *arguments).ends_with(2).errors
    assert not shell.run.exists()


def test_commas_in_lists_and_strings_belong_to_their_values():
    values = ("[64,32]", '"a,\\"b"', "{x=[1,2],y=']'}", "it's", "a=b")
    assert parse_axis(f"key={', '.join(values)}") == Axis("key", values)


def test_each_run_has_a_plain_folder_of_its_own():
    values = ("a/b", "a_b", "a b", "../..", "x" * 300, "x" * 301, "é", "è")
    names = [trial.name() for trial in trials_of([Axis("data.train", values)], [2], [1])]
    assert len(set(names)) == len(values)
    assert all("/" not in name and len(name.encode()) < 255 for name in names)
    assert names[1] == "data.train=a_b,ranks=2,seed=1"


def test_text_stays_text_in_the_csv():
    values = ("=1+1", "@a", "-0.5", '[1, "a"]')
    trials = [Trial(Point((("key", value),), None), None) for value in values]
    rows = csv.reader(io.StringIO(tables.as_csv(summarize(trials, {}))))
    assert [row[0] for row in rows] == ["key", "'=1+1", "'@a", "-0.5", '[1, "a"]']
