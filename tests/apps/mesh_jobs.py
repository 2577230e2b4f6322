"""The examples that every mesh must train alike, on made-up data."""

import functools
import json
import random

import numpy as np
import pytest
from conftest import EXAMPLES, Run, make_events, near, shoal, write_criteo

NAMES = ["criteo_dcn", "movielens_hstu_large", "movielens_hstu_ranking"]
TENSOR, PIPELINE, SHARDED = "mesh.tensor=2", "mesh.pipeline=2", "mesh.shard_optimizer=true"
STEPS = "train.steps=5"


def write_data(folder):
    """The keys that name each example's files."""
    generator = random.Random(3)
    events = make_events(users=200)
    ratings, users = folder / "ratings.dat", folder / "users.dat"
    ratings.write_text(
        "".join(f"{u}::{item}::{generator.randint(1, 5)}::{time}\n" for u, item, time in events)
    )
    users.write_text("".join(f"{user}::{'MF'[user % 2]}::{user % 7}::{user % 5}::0\n" for user in range(200)))
    train, test = write_criteo(folder / "train.tsv", 1600, 1), write_criteo(folder / "test.tsv", 100, 2)
    return {
        "criteo_dcn": [f"data.train={train}", f"data.test={test}"],
        "movielens_hstu_large": [f"data.train={ratings}"],
        "movielens_hstu_moe": [f"data.train={ratings}"],
        "movielens_hstu_ranking": [
            f"data.train={ratings}",
            f"data.side.users.file={users}",
            "data.candidates=3",
        ],
    }


class ExampleRun(Run):
    def __init__(self, folder, name, data):
        super().__init__(folder, data[name])
        self.job = EXAMPLES / f"{name}.toml"

    def settings(self, assignments):
        usual = ["train.precision=fp32", "train.batch_size=32", "train.micro_batches=4", "train.log_every=1"]
        return [f"--set={assignment}" for assignment in [*self.data, *usual, *assignments]]

    def arguments(self, *assignments, device="cpu", flags=()):
        return [
            "train",
            self.job,
            "--out",
            self.folder,
            "--device",
            device,
            *self.settings(assignments),
            *flags,
        ]

    def usage(self):
        return json.loads((self.folder / "usage.json").read_text())["ranks"]

    def try_plan(self, ranks, *assignments, device="cpu", flags=(), status=0):
        arguments = [self.job, "--ranks", ranks, "--device", device, *self.settings(assignments), *flags]
        return shoal("plan", *arguments, status=status)

    def plan(self, ranks, *assignments, device="cpu"):
        return json.loads(self.try_plan(ranks, *assignments, device=device, flags=["--json"]).stdout)


def runs_alone(tmp_path_factory, data):
    """A function that trains an example on one rank, once for each choice of its arguments."""

    @functools.cache
    def run_of(name, device, *assignments):
        run = ExampleRun(tmp_path_factory.mktemp("alone"), name, data)
        run.train(STEPS, *assignments, device=device)
        return run

    return run_of


def saved(run):
    """All that the last checkpoint has learnt, with table rows in id order."""
    arrays = {}
    with run.checkpoint() as file:
        for group in ("dense", "optimizer/dense"):
            file[group].visititems(
                lambda _, item: arrays.update({item.name: item[()]}) if hasattr(item, "shape") else None
            )
        for name, table in file["tables"].items():
            order = np.argsort(table["ids"][()])
            arrays |= {f"{name}.{part}": table[part][()][order] for part in ("ids", "counts", "weights")}
    return arrays


def assert_same_run(run, other):
    assert run.losses() == pytest.approx(other.losses(), rel=1e-4)
    assert run.lines("test")[-1] == near(other.lines("test")[-1], rel=5e-3)
    got, want = saved(run), saved(other)
    assert got.keys() == want.keys()
    for name, values in want.items():
        if values.dtype.kind == "i":
            np.testing.assert_array_equal(got[name], values, name)
        else:
            assert np.linalg.norm(got[name] - values) <= 0.01 * np.linalg.norm(values) + 1e-9, name


def assert_as_planned(usage, plan, has_fixed_rows):
    for planned in plan["ranks"]:
        used = usage[planned["rank"]]
        assert used["coordinate"] == planned["coordinate"]
        assert planned["memory_bytes"] == pytest.approx(used["memory_bytes"], rel=0.15)
        for part, counted in used["bytes_per_step"].items():
            is_exact = part == "data" or (has_fixed_rows and part != "tables")
            assert planned["bytes_per_step"][part] == pytest.approx(counted, rel=0 if is_exact else 0.15), (
                part
            )
