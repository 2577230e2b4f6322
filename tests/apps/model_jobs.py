"""Exports runs, and reads what their models predict."""

import csv
import io
import json
import re

import numpy as np
from conftest import EXAMPLES, shoal


def train(job, out, *assignments, device="cpu", ranks=None):
    """Returns the last line of metrics."""
    path = EXAMPLES / f"{job}.toml" if isinstance(job, str) else job
    sets = [f"--set={assignment}" for assignment in ["train.precision=fp32", *assignments]]
    return json.loads(shoal("train", path, "--out", out, "--device", device, *sets, ranks=ranks).stdout)


def export(run, *flags, name="model.h5"):
    shoal("export", run, run.parent / name, *flags)
    return run.parent / name


def evaluate(model, *flags, device="cpu", ranks=None):
    return json.loads(shoal("eval", model, "--device", device, *flags, ranks=ranks).stdout)


def inspect(model):
    return json.loads(shoal("inspect", model, "--json", "--verify").stdout)


def predict(model, *arguments, device="cpu", ranks=None):
    """A dictionary for each row."""
    text = shoal("predict", model, *arguments, "--device", device, ranks=ranks).stdout
    return list(csv.DictReader(io.StringIO(text, newline="")))


def numbers(rows, column="score"):
    return np.array([float(row[column]) for row in rows])


def log_loss(probabilities, labels):
    return -np.log(np.where(np.array(labels) > 0, probabilities, 1 - probabilities)).mean()


def from_the_manual(name):
    """A function of the example in docs/models.md."""
    manual = (EXAMPLES.parents[1] / "docs" / "models.md").read_text()
    functions = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], functions)
    return functions[name]
