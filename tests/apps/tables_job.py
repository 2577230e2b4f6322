"""A job with a shared table and three kinds of bag, a stream of ids for it, and ways to compare its runs."""

import json
import random

import h5py
import numpy as np
import pytest
from conftest import MINIMAL, RowRun, near, write_rows
from tables_model import Model

FEATURES = [("id", "id", "sum"), ("tags", "tag", "sum"), ("seen", "id", "mean")]
JOB = (
    MINIMAL.read_text().replace('inputs = ["embedded"]', 'inputs = ["joined"]')
    + """
[data.columns.tags]
type = "id_list"
separator = "|"
weight_separator = ":"
[data.columns.seen]
type = "id_list"
separator = "|"
[data.columns.time]
type = "time"
[tables.tag]
dim = 3
[[layers]]
name = "tagged"
type = "embedding"
inputs = ["tags"]
table = "tag"
[[layers]]
name = "history"
type = "embedding"
inputs = ["seen"]
table = "id"
pooling = "mean"
[[layers]]
name = "joined"
type = "concat"
inputs = ["embedded", "tagged", "history"]
"""
)
USUAL = {
    "train.batch_size": 10,
    "train.steps": 20,
    "train.shuffle": False,
    "train.precision": "fp32",
    "optimizer.type": "adam",
    "optimizer.learning_rate": 0.05,
}


def make_stream(count=200, seed=1):
    """Popular ids drift, some return, and a few times are out of order. The last batch has one row."""
    generator = random.Random(seed)

    def draw(centre):
        if generator.random() < 0.15:
            return generator.choice([0, -1, -(2**63), 2**63 - 1, *range(-20, 0)])
        return centre + int(generator.gauss(0, 8))

    rows = []
    for index in range(count - 9):
        key = draw(index // 3)
        tags = [(draw(index // 8), generator.choice([0.5, 1, 2, -1])) for _ in range(generator.randrange(4))]
        last = index == count - 10
        rows.append(
            {
                "label": int(generator.random() < (0.9 if key % 2 else 0.1)),
                "id": [(key, 1)] if last or generator.random() < 0.9 else [],
                "tags": [(3, 1)] if last else tags,
                "seen": [(draw(index // 3), 1) for _ in range(generator.randrange(4))],
                "time": 1_700_000_000 + 600 * index - generator.choice([0, 0, 0, 20_000]),
            }
        )
    return rows


def write_stream(path, rows):
    def cells(row):
        single, seen = ("|".join(str(key) for key, _ in row[column]) for column in ("id", "seen"))
        tags = "|".join(f"{key}:{weight}" for key, weight in row["tags"])
        return row["label"], single, tags, seen, row["time"]

    return write_rows(path, map(cells, rows), "label,id,tags,seen,time")


STREAM = make_stream()


def table(name, **keys):
    return {f"tables.{name}.{key}": value for key, value in keys.items()}


def both(**keys):
    return table("id", **keys) | table("tag", **keys)


class StreamRun(RowRun):
    def go(self, settings, **choices):
        """Trains, or resumes if there is a checkpoint."""
        assignments = [f"{key}={json.dumps(value)}" for key, value in (USUAL | settings).items()]
        return self.resume(*assignments, job=self.data.with_name("job.toml"), **choices)


def contents(run):
    """Every public array of the last checkpoint, with rows in id order."""
    arrays = {}

    def take(path, values):
        if not isinstance(values, h5py.Dataset) or path.startswith(("index", "run")):
            return
        owner = path.removeprefix("optimizer/").rpartition("/")[0]
        order = np.argsort(file[owner]["ids"][()]) if owner.startswith(("tables", "waiting")) else ()
        arrays[path] = values[()][order]

    with run.checkpoint() as file:
        file.visititems(take)
    return arrays


def lines_without(run, *figures):
    lines = run.lines("train")
    return [{key: value for key, value in line.items() if not key.endswith(figures)} for line in lines]


def assert_same_bits(run, other, *ignored_figures):
    assert lines_without(run, *ignored_figures) == lines_without(other, *ignored_figures)
    np.testing.assert_equal(contents(run), contents(other))


def assert_close(got, want):
    assert got.keys() == want.keys()
    for path, values in want.items():
        if got[path].dtype.kind == "f":
            np.testing.assert_allclose(got[path].ravel(), np.ravel(values), 2e-3, 2e-5, err_msg=path)
        else:
            assert got[path].tolist() == list(values), path


def assert_same_up_to_rounding(run, other):
    by_ranks = ("bytes_sent", "owner_skew", "load")
    for line, want in zip(lines_without(run, *by_ranks), lines_without(other, *by_ranks), strict=True):
        assert line == near(want, rel=1e-4)
    assert_close(contents(run), contents(other))


def assert_follows(run, model):
    for line, want in zip(run.lines("train"), model.lines, strict=True):
        assert {key: line.get(key) for key in want} == pytest.approx(want, rel=1e-4)

    want = {f"dense/{name}": values for name, values in model.dense.items()}
    for name, state in model.dense_state.items():
        want |= {f"optimizer/dense/{name}/{part}": values for part, values in state.items()}
    for name, own in model.tables.items():
        rows = sorted(own.weights)
        for group, ids in [("tables", rows), ("waiting", sorted(own.waiting()))]:
            if ids:
                want[f"{group}/{name}/ids"] = ids
                want[f"{group}/{name}/counts"] = [own.counts[key] for key in ids]
                want[f"{group}/{name}/last_seen"] = [own.last_seen[key] for key in ids]
        want[f"tables/{name}/weights"] = [own.weights[key] for key in rows]
        for part in own.state[rows[0]]:
            want[f"optimizer/tables/{name}/{part}"] = [own.state[key][part] for key in rows]
    assert_close({path: values for path, values in contents(run).items() if values.size}, want)


@pytest.fixture(scope="session")
def stream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    (folder / "job.toml").write_text(JOB)
    return write_stream(folder / "stream.csv", STREAM)


@pytest.fixture
def stream_run(tmp_path, stream):
    runs = []

    def make():
        runs.append(StreamRun(tmp_path / f"stream{len(runs)}", stream))
        return runs[-1]

    return make


@pytest.fixture(scope="session")
def new_model(stream):
    """A model starts from the program's own first values, which a vanishing learning rate lays bare."""
    run = StreamRun(stream.with_name("first_values"), stream)
    run.go({"optimizer.type": "sgd", "optimizer.learning_rate": 1e-30})
    with run.checkpoint() as file:
        dense = {name: values[()] for name, values in file["dense"].items()}
    first_values = {name: run.by_id("weights", name) for name in ("id", "tag")}
    return lambda: Model(STREAM, FEATURES, dense, first_values)
