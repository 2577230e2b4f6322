"""The metrics of rows, against the saved weights and every pair of rows."""

import json
import random

import numpy as np
import pytest
from conftest import MINIMAL, RowRun, near, the_error, write_rows

HEADER = "label,id,user,bought"
OTHER_TASKS = """
[[layers]]
name = "purchase"
type = "binary_cross_entropy"
inputs = ["logit", "bought"]

[[layers]]
name = "size"
type = "squared_error"
inputs = ["logit", "amount", "share"]
weight = 0.25
"""
COLUMNS = [
    'data.columns.user={type = "id"}',
    'data.columns.bought={type = "label"}',
    'data.columns.amount={type = "number", from = "bought"}',
    'data.columns.share={type = "weight", from = "id"}',
]


def make_rows(count, seed):
    """Higher ids are clicked more. Some rows have no user."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        key, user = generator.randrange(20), generator.choice(["", *range(25)])
        rows.append((int(generator.random() < key / 25), key, user, int(generator.random() < 0.2)))
    return rows


def auc(logits, labels):
    return (np.sign(logits[labels][:, None] - logits[~labels]).mean() + 1) / 2


def binary_metrics(logits, labels, users):
    loss = np.logaddexp(0, np.where(labels, -logits, logits)).mean()
    rate = labels.mean()
    groups = [users == user for user in set(users) - {""}]
    mixed = [group for group in groups if 0 < labels[group].mean() < 1]
    return {
        "log_loss": loss,
        "auc": auc(logits, labels),
        "grouped_auc": np.average([auc(logits[g], labels[g]) for g in mixed], weights=[*map(sum, mixed)]),
        "normalized_entropy": -loss / (rate * np.log(rate) + (1 - rate) * np.log(1 - rate)),
        "calibration": (1 / (1 + np.exp(-logits))).mean() / rate,
    }


@pytest.fixture
def run(tmp_path):
    return RowRun(tmp_path / "run", write_rows(tmp_path / "train.csv", make_rows(300, 1), HEADER))


@pytest.mark.parametrize("ranks", [None, 3])
def test_every_head_is_scored(run, tmp_path, device, ranks):
    """The last batch has one row, so two ranks have none."""
    rows = make_rows(145, 2)
    job = tmp_path / "job.toml"
    job.write_text(MINIMAL.read_text() + OTHER_TASKS)
    settings = [f"data.test={write_rows(tmp_path / 'test.csv', rows, HEADER)}", "train.precision=fp32"]
    done = run.train(*COLUMNS, *settings, "eval.group_by=user", job=job, ranks=ranks, device=device)

    with run.checkpoint() as file:
        weight, bias = file["dense/logit.weight"][()], file["dense/logit.bias"][()]
    by_id = {key: (vector @ weight + bias).item() for key, vector in run.by_id("weights").items()}
    clicked, keys, users, bought = zip(*rows, strict=True)
    logits, users = np.array([by_id[key] for key in keys]), np.array(users, dtype=str)
    heads = {
        "loss": binary_metrics(logits, np.array(clicked) == 1, users),
        "purchase": binary_metrics(logits, np.array(bought) == 1, users),
        "size": {
            "rmse": np.average((logits - bought) ** 2, weights=keys) ** 0.5,
            "mae": np.average(abs(logits - bought), weights=keys),
        },
    }
    want = {"step": 19, "split": "test"} | heads["loss"]
    want |= {f"{head}.{name}": value for head, metrics in heads.items() for name, value in metrics.items()}
    want["total_loss"] = want["loss.log_loss"] + want["purchase.log_loss"] + want["size.rmse"] ** 2 / 4
    got = json.loads(done.stdout)
    assert list(got) == list(want)
    assert got == near(want, rel=1e-5)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("eval.group_by=label", "'label' is not a column with type = \"id\""),
        ("eval.group_by=user", "'user' is not a column"),
        ("eval.top_k=5", "needs an in_batch_softmax"),
    ],
)
def test_keys_that_fit_no_head_are_refused(run, setting, words):
    assert words in the_error(run.train(f"data.test={run.data}", setting, status=2))
