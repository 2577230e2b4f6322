"""The examples that every mesh must train alike, on made-up data."""

import json
import random

from conftest import EXAMPLES, Run, make_events, shoal, write_criteo

NAMES = ["criteo_dcn", "movielens_hstu_large", "movielens_hstu_ranking"]
TENSOR, PIPELINE = "mesh.tensor=2", "mesh.pipeline=2"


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
