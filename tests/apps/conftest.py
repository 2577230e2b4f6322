"""Runs the program as users do. SHOAL names it, and MPIRUN the launcher."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

pytest.register_assert_rewrite("mesh_jobs", "model_jobs", "tables_job")

EXAMPLES = Path(__file__).resolve().parents[2] / "apps" / "examples"
HSTU = EXAMPLES / "movielens_hstu.toml"
MINIMAL = EXAMPLES / "minimal.toml"


def command_line(*arguments, ranks=None):
    launcher = [os.environ.get("MPIRUN", "mpirun"), "-n", str(ranks)] if ranks else []
    return [*launcher, os.environ.get("SHOAL", "shoal"), *map(str, arguments)]


measures_memory = pytest.mark.skipif(
    b"libasan" in Path(shutil.which(command_line()[0])).read_bytes(),
    reason="AddressSanitizer maps terabytes, and holds back what is freed",
)


def shoal(*arguments, ranks=None, status=0, **options):
    done = subprocess.run(
        command_line(*arguments, ranks=ranks),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )
    assert status is None or done.returncode == status, done.stderr
    return done


def program_with_library(folder, change):
    """A copy of the program, whose library has the bytes that `change` makes of the original's."""
    program = Path(shutil.which(command_line()[0])).resolve()
    loaded = subprocess.check_output(["ldd", program], text=True).split()
    library = Path(loaded[loaded.index("libshoal.so") + 2])
    for part in ("bin", "lib"):
        (folder / part).mkdir()
    (folder / "lib" / library.name).write_bytes(change(library.read_bytes()))
    (folder / "lib" / "shoal").symlink_to(library.parent / "shoal")
    return Path(shutil.copy(program, folder / "bin"))


def peak_kibibytes_of(*arguments):
    """A child's peak starts at its parent's, so a small process stands between."""
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(
        subprocess.check_output([sys.executable, "-c", watcher, *command_line(*arguments)], timeout=300)
    )


def the_error(done):
    """The one message of a failed command."""
    messages = [line for line in done.stderr.splitlines() if line.startswith("shoal: error:")]
    assert len(messages) == 1, done.stderr
    assert done.stdout.count("{") == 0
    return messages[0]


def near(line, rel):
    """A line of metrics that compares equal if its numbers are close."""
    return {
        key: value if isinstance(value, str) else pytest.approx(value, rel=rel) for key, value in line.items()
    }


def make_events(users=45, items=60):
    """Items mostly follow one another in a ring, and some events share a second."""
    generator = random.Random(1)
    events = []
    for user in range(users):
        item, time = generator.randrange(items), 1_000_000_000
        for _ in range(generator.randint(1, 28)):
            events.append((user, item, time))
            item = (item + 1) % items if generator.random() < 0.9 else generator.randrange(items)
            time += generator.choice([0, 1, 60, 60, 60, 3600, 3600, 3600, 86400, 86400])
    return events


def write_ratings(path, events):
    path.write_text("".join(f"{user}::{item}::4::{time}\n" for user, item, time in events))
    return path


def write_rows(path, rows, header="label,id"):
    path.write_text("".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)]))
    return path


def write_criteo(path, count, seed):
    """The first count and the first category tell the label. Many cells are empty."""
    generator = random.Random(seed)
    lines = []
    for _ in range(count):
        counts = [int(generator.expovariate(0.2)) - 1 for _ in range(13)]
        keys = [generator.randrange(6) for _ in range(26)]
        clicked = generator.random() < 0.05 + 0.6 * (keys[0] % 2) + 0.3 * (counts[0] > 3)
        cells = [*map(str, counts), *(f"{0xABCDEF00 + key:x}" for key in keys)]
        kept = [
            cell if place in (0, 13) or generator.random() < 0.8 else "" for place, cell in enumerate(cells)
        ]
        lines.append("\t".join([str(int(clicked)), *kept]) + "\n")
    path.write_text("".join(lines))
    return path


class Run:
    """A run's folder."""

    def __init__(self, folder, data):
        self.folder = folder
        self.data = data

    def arguments(self, *assignments, job=HSTU, device="cpu", flags=()):
        usual = [
            f"data.train={self.data}",
            "train.batch_size=14",
            "train.log_every=1",
            "layers.loss.negatives=16",
        ]
        sets = [word for assignment in [*usual, *assignments] for word in ("--set", assignment)]
        return ["train", job, "--out", self.folder, "--device", device, *sets, *flags]

    def train(self, *assignments, ranks=None, status=0, **choices):
        return shoal(*self.arguments(*assignments, **choices), ranks=ranks, status=status)

    def resume(self, *assignments, **choices):
        return self.train(*assignments, flags=["--resume"], **choices)

    def lines(self, split):
        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if line["split"] == split]

    def losses(self):
        return [line["loss"] for line in self.lines("train")]

    def checkpoint(self):
        return h5py.File(self.folder / "checkpoints" / "latest" / "checkpoint.h5")

    def state(self):
        """The weights and counters of the last checkpoint, with table rows in id order."""
        with self.checkpoint() as file:
            arrays = {name: values[()] for name, values in file["dense"].items()}
            table = file["tables/item"]
            order = np.argsort(table["ids"][()])
            return arrays | {
                name: table[name][()][order] for name in ("ids", "weights", "counts", "last_seen")
            }

    def by_id(self, column, table="id"):
        with self.checkpoint() as file:
            rows = file["tables"][table]
            return dict(zip(rows["ids"][()].tolist(), rows[column][()].tolist(), strict=True))

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


class RowRun(Run):
    def arguments(self, *assignments, job=MINIMAL, device="cpu", flags=()):
        usual = [f"data.train={self.data}", "train.batch_size=16", "train.log_every=1"]
        sets = [word for assignment in [*usual, *assignments] for word in ("--set", assignment)]
        return ["train", job, "--out", self.folder, "--device", device, *sets, *flags]


@pytest.fixture(scope="session")
def ratings(tmp_path_factory):
    return write_ratings(tmp_path_factory.mktemp("data") / "ratings.dat", make_events())


@pytest.fixture
def new_run(tmp_path, ratings):
    runs = []

    def make(data=ratings):
        runs.append(Run(tmp_path / f"run{len(runs)}", data))
        return runs[-1]

    return make


@pytest.fixture(scope="session")
def gpu_obstacle(tmp_path_factory, ratings):
    done = Run(tmp_path_factory.mktemp("probe"), ratings).train("train.steps=0", device="cuda", status=None)
    return the_error(done) if "no GPU can be used" in done.stderr else None


@pytest.fixture
def gpu(gpu_obstacle):
    if gpu_obstacle:
        pytest.skip(gpu_obstacle)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"
