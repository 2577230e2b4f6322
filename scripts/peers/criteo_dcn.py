"""Trains the model of apps/examples/criteo_dcn.toml in PyTorch, by that file's recipe, to compare accuracy.

The files are plain Criteo TSV, and must fit in memory. The two sides draw other random numbers, so compare
means over several seeds. Needs Python 3.11 and `pip install torch==2.11.0 numpy`. Prints one line of JSON.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
from bisect import bisect_right
from pathlib import Path
from typing import Any, NamedTuple

import tomllib
import torch
from common import positive
from torch import Tensor, nn
from torch.nn import functional

JOB = Path(__file__).resolve().parents[2] / "apps" / "examples" / "criteo_dcn.toml"
NUMBERS = 13
NO_ROW = 0  # Of an empty cell, and of an id that training has not seen. It reads zeros.

Job = dict[str, Any]
Vocabulary = dict[tuple[int, str], int]


class Rows(NamedTuple):
    labels: Tensor
    numbers: Tensor  # after log1p
    ids: Tensor  # rows of the table, for the categories and then the buckets


def read_rows(path: Path, job: Job, vocabulary: Vocabulary, add_ids: bool) -> Rows:
    boundaries = job["data"]["columns"]["sizes"]["boundaries"]

    def table_row(key: tuple[int, str]) -> int:
        if add_ids and key[1]:
            vocabulary.setdefault(key, len(vocabulary) + 1)
        return vocabulary.get(key, NO_ROW)

    labels, numbers, ids = [], [], []
    for line in path.read_text().splitlines():
        label, *cells = line.split("\t")
        counts = [float(cell) if cell else None for cell in cells[:NUMBERS]]
        buckets = ["missing" if count is None else str(bisect_right(boundaries, count)) for count in counts]
        labels.append(float(label))
        numbers.append([math.copysign(math.log1p(abs(count)), count) if count else 0 for count in counts])
        ids.append([table_row(key) for key in enumerate(cells[NUMBERS:] + buckets)])
    return Rows(torch.tensor(labels), torch.tensor(numbers), torch.tensor(ids))


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Dcn(nn.Module):
    def __init__(self, job: Job, train: Rows) -> None:
        super().__init__()
        layers = {layer["name"]: layer for layer in job["layers"]}
        dim, scale = job["tables"]["ids"]["dim"], job["tables"]["ids"]["init_scale"]
        self.mean, self.deviation = train.numbers.mean(0), train.numbers.std(0, correction=0).clamp(min=1e-6)

        weights = nn.init.trunc_normal_(
            torch.empty(train.ids.max() + 1, dim), 0, scale, -2 * scale, 2 * scale
        )
        weights[NO_ROW] = 0
        self.table = nn.Embedding.from_pretrained(weights, freeze=False, padding_idx=NO_ROW, sparse=True)

        width, rank = NUMBERS + train.ids.shape[1] * dim, layers["crossed"]["rank"]
        self.crosses = nn.ModuleList(
            nn.Sequential(linear(width, rank, bias=False), linear(rank, width))
            for _ in range(layers["crossed"]["layers"])
        )
        dims = [width, *layers["deep"]["dims"]]
        hidden = (layer for pair in itertools.pairwise(dims) for layer in (linear(*pair), nn.SiLU()))
        self.deep = nn.Sequential(*hidden, linear(dims[-1], 1))

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        first = torch.cat([(numbers - self.mean) / self.deviation, self.table(ids).flatten(1)], dim=1)
        x = first
        for cross in self.crosses:
            x = first * cross(x) + x
        return self.deep(x).squeeze(1)


def auc(logits: Tensor, labels: Tensor) -> float:
    negatives, positives = logits[labels == 0].sort().values, logits[labels == 1]
    below = torch.searchsorted(negatives, positives) + torch.searchsorted(negatives, positives, right=True)
    return float(below.double().mean() / 2 / len(negatives))


def run_pytorch(job: Job, train: Rows, test: Rows, seed: int) -> dict[str, float]:
    torch.manual_seed(seed)
    model = Dcn(job, train)
    groups = [
        {"params": [*model.crosses.parameters(), *model.deep.parameters()]},
        {"params": model.table.parameters(), "lr": job["tables"]["ids"]["optimizer"]["learning_rate"]},
    ]
    optimizer = torch.optim.Adagrad(
        groups, job["optimizer"]["learning_rate"], eps=job["optimizer"]["epsilon"]
    )
    for _ in range(job["train"]["epochs"]):
        for batch in torch.randperm(len(train.labels)).split(job["train"]["batch_size"]):
            logits = model(train.numbers[batch], train.ids[batch])
            functional.binary_cross_entropy_with_logits(logits, train.labels[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        logits = model(test.numbers, test.ids)
    loss = functional.binary_cross_entropy_with_logits(logits, test.labels)
    return {"auc": auc(logits, test.labels), "log_loss": float(loss)}


def run_shoal(program: str, train: Path, test: Path, seed: int) -> dict[str, float]:
    settings = [f"--set=data.train={train}", f"--set=data.test={test}", f"--set=seed={seed}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "train", str(JOB), "--out", folder, *settings]
        try:
            result = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"cannot run Shoal: {error}")
    return {name: json.loads(result.stdout)[name] for name in ("auc", "log_loss")}


def over_seeds(runs: list[dict[str, float]]) -> dict[str, object]:
    means = {name: round(statistics.mean(run[name] for run in runs), 4) for name in runs[0]}
    return means | {f"each_{name}": [round(run[name], 4) for run in runs] for name in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--seeds", type=positive, default=3, help="runs of each side")
    parser.add_argument("--shoal", metavar="PROGRAM", help="also train with this shoal")
    arguments = parser.parse_args()

    job = tomllib.loads(JOB.read_text())
    vocabulary: Vocabulary = {}
    train = read_rows(arguments.train, job, vocabulary, add_ids=True)
    test = read_rows(arguments.test, job, vocabulary, add_ids=False)
    seeds = range(1, arguments.seeds + 1)
    result = {"pytorch": over_seeds([run_pytorch(job, train, test, seed) for seed in seeds])}
    if arguments.shoal:
        runs = [run_shoal(arguments.shoal, arguments.train, arguments.test, seed) for seed in seeds]
        result["shoal"] = over_seeds(runs)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
