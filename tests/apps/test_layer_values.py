"""The layers and losses of rows, against docs/layers.md written out in numpy."""

import json
from collections import Counter

import h5py
import numpy as np
import pytest
from conftest import RowRun, write_rows

BATCH, ROWS, IDS = 16, 58, 6  # The last batch is short.
JOB = """
data.kind = "rows"
tables.id = { dim = 6, init_scale = 0.5 }
optimizer.learning_rate = 0.05  # Biases and scales must leave their first values.
train = { shuffle = false, precision = "fp32", checkpoint_every = 1 }
[data.columns]
label = { type = "label" }
amount = { type = "number" }
weight = { type = "weight" }
item = { type = "id" }
plain = { type = "id_list", separator = "|" }
weighted = { type = "id_list", separator = "|", weight_separator = ":" }
a = { type = "number", from = "a1..a6" }
b = { type = "number", from = "b1..b6" }
"""
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
STATELESS = ACTIVATIONS | {
    "add": lambda *xs: sum(xs),
    "subtract": np.subtract,
    "multiply": np.multiply,
    "scale": lambda x, by: x * by,
    "concat": lambda *xs: np.hstack(xs),
    "slice": lambda x, width, first=0: x[:, first : first + width],
    "sum": lambda *xs: np.hstack(xs).sum(1, keepdims=True),
    "layer_norm": lambda x, epsilon: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + epsilon),
    "unit_norm": lambda x: x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6),
}
# For each loss, the metric that is a power of its mean.
METRICS = {
    "binary_cross_entropy": ("log_loss", 1),
    "squared_error": ("rmse", 0.5),
    "in_batch_softmax": ("loss", 1),
}


def make_rows(path, seed, ids):
    """Some rows have no item, and some an empty list. A bag is a list of (id, weight)."""
    generator = np.random.default_rng(seed)
    a, b = generator.normal(0.3, 1, (2, ROWS, 6)).round(3)
    label, amount = generator.integers(2, size=ROWS), generator.normal(size=ROWS).round(3)
    weight = generator.choice([0, 0.5, 1, 3], ROWS)
    items = [[min(row % 9, ids - 1)] if row % 7 else [] for row in range(ROWS)]
    lists = [generator.integers(ids, size=row % 5) for row in range(ROWS)]
    weighted = [[(key, generator.choice([0.25, 0.5, 2])) for key in bag] for bag in lists]
    texts = [["|".join(map(str, bag)) for bag in column] for column in (items, lists)]
    texts.append(["|".join(f"{key}:{share}" for key, share in bag) for bag in weighted])
    header = "label,amount,weight,item,plain,weighted,a1,a2,a3,a4,a5,a6,b1,b2,b3,b4,b5,b6"
    write_rows(path, zip(label, amount, weight, *texts, *a.T, *b.T, strict=True), header)
    item, plain = ([[(key, 1) for key in bag] for bag in column] for column in (items, lists))
    numbers = {"a": a, "b": b, "label": label, "amount": amount, "weight": weight}
    return numbers | {"item": item, "plain": plain, "weighted": weighted}


def cut(rows, size):
    return [{name: rows[name][at : at + size] for name in rows} for at in range(0, len(rows["a"]), size)]


class Oracle:
    """The model of a checkpoint. A layer's type names a method, and its keys are the arguments."""

    def __init__(self, run, step, counts, training):
        self.training, self.counts, self.rows = training, counts, np.zeros((2 * IDS, 6))
        with h5py.File(run.folder / f"checkpoints/step-{step}/checkpoint.h5") as file:
            self.dense = {name: values[()].astype(float) for name, values in file["dense"].items()}
            self.rows[file["tables/id/ids"][()]] = file["tables/id/weights"][()]

    def run(self, layers, batch):
        values = dict(batch)
        for name, kind, inputs, keys in layers:
            self.own = {key.removeprefix(f"{name}."): value for key, value in self.dense.items()}
            function = STATELESS.get(kind) or getattr(self, kind)
            values[name] = function(*(values[source] for source in inputs.split()), **keys)
        return values

    def embedding(self, bags, table, pooling="sum"):
        lists = [(self.rows[[key for key, _ in bag]], np.array([share for _, share in bag])) for bag in bags]
        divisor = [[max(len(bag), 1) if pooling == "mean" else 1] for bag in bags]
        return lists if pooling == "none" else np.array([shares @ rows for rows, shares in lists]) / divisor

    def linear(self, *xs, dim, bias=True):
        return np.hstack(xs) @ self.own["weight"] + (self.own["bias"] if bias else 0)

    def mlp(self, *xs, dims, activation="relu", activate_last=True):
        x = np.hstack(xs)
        for place in range(len(dims)):
            x = x @ self.own[f"{place}.weight"] + self.own[f"{place}.bias"]
            x = ACTIVATIONS[activation](x) if activate_last or place < len(dims) - 1 else x
        return x

    def cross(self, *xs, layers=1, rank=0):
        x = first = np.hstack(xs)
        for n in range(layers):
            product = x
            for factor in ["down", "up"] if rank else ["full"]:
                product = product @ self.own[f"{n}.{factor}.weight"]
            x = first * (product + self.own[f"{n}.bias"]) + x
        return x

    def dot_interaction(self, *xs, dim):
        vectors = np.hstack(xs).reshape(len(xs[0]), -1, dim)
        later, earlier = np.tril_indices(vectors.shape[1], -1)
        return (vectors[:, later] * vectors[:, earlier]).sum(2)

    def fm(self, *xs, dim):
        return self.dot_interaction(*xs, dim=dim).sum(1, keepdims=True)

    def target_attention(self, lists, targets, dims, activation="relu", softmax=False):
        pooled = []
        for (h, shares), t in zip(lists, targets, strict=True):
            pairs = h, np.broadcast_to(t, h.shape), h - t, h * t
            scores = self.mlp(*pairs, dims=[*dims, 1], activation=activation, activate_last=False)[:, 0]
            pooled.append((np.exp(scores) / np.exp(scores).sum() if softmax else scores) * shares @ h)
        return np.array(pooled)

    def batch_norm(self, *xs, epsilon=1e-5, momentum=0.1):
        x, running = np.hstack(xs), (self.own["running_mean"], self.own["running_variance"])
        mean, variance = (x.mean(0), x.var(0)) if self.training else running
        return (x - mean) / np.sqrt(variance + epsilon) * self.own["scale"] + self.own["shift"]

    # A loss gives the task's weight, the rows' losses and the rows' weights.
    def binary_cross_entropy(self, logit, label, shares=1, weight=1):
        return weight, np.logaddexp(0, logit[:, 0]) - label * logit[:, 0], shares * np.ones(len(label))

    def squared_error(self, guess, number, shares=1, weight=1):
        return weight, (guess[:, 0] - number) ** 2, shares * np.ones(len(number))

    def in_batch_softmax(self, queries, vectors, bags, shares=1, weight=1, temperature=0.05, log_q=True):
        items = np.array([bag[0][0] if bag else -1 for bag in bags])
        if self.training and log_q:
            self.counts.update(items)
        logits = queries @ vectors.T / temperature - log_q * np.log([self.counts[key] or 1 for key in items])
        rivals = (items >= 0) & (items != items[:, None]) | np.eye(len(items), dtype=bool)
        losses = np.logaddexp.reduce(np.where(rivals, logits, -np.inf), axis=1) - logits.diagonal()
        return weight, losses, shares * (items >= 0)


def check(tmp_path, device, layers, ranks=None, parts=1):
    """Each step's loss follows from the checkpoint before it, and the test metrics from the last."""
    layers, job = [("e", "embedding", "item", {"table": "id"}), *layers], tmp_path / "job.toml"
    entries = [
        {"name": n, "type": kind, "inputs": inputs.split(), **keys} for n, kind, inputs, keys in layers
    ]
    tables = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in entry.items()) for entry in entries)
    job.write_text("[[layers]]\n".join([JOB, *tables]))
    run, counts = RowRun(tmp_path / "run", tmp_path / "train.csv"), Counter()
    # Two of the test ids were never trained, and the first training batch has all the others.
    train, test = make_rows(run.data, 1, IDS), make_rows(tmp_path / "test.csv", 2, IDS + 2)
    settings = f"data.test={tmp_path / 'test.csv'}", f"train.micro_batches={parts}"
    metrics = json.loads(run.train(*settings, job=job, ranks=ranks, device=device).stdout)
    heads = {name: METRICS[kind] for name, kind, *_ in layers if kind in METRICS}

    for step, (batch, logged) in enumerate(zip(cut(train, BATCH), run.losses(), strict=True)):
        # There is no checkpoint of step 0, so the first batch only adds to the counts.
        oracle, rows = Oracle(run, step or 1, counts, training=True), len(batch["a"])
        passes = [oracle.run(layers, part) for part in cut(batch, rows // parts)]
        terms = [values[name] for values in passes for name in heads]
        want = sum(weight * losses @ shares for weight, losses, shares in terms) / rows
        assert step == 0 or logged == pytest.approx(want, rel=1e-4), step

    oracle, total = Oracle(run, metrics["step"], counts, training=False), 0
    passes = [oracle.run(layers, batch) for batch in cut(test, BATCH // parts)]
    for name, (metric, power) in heads.items():
        weights, losses, shares = zip(*(values[name] for values in passes), strict=True)
        mean = np.average(np.hstack(losses), weights=np.hstack(shares))
        assert metrics[f"{name}.{metric}"] == pytest.approx(mean**power, rel=1e-4), name
        total += weights[0] * mean
    assert metrics["total_loss"] == pytest.approx(total, rel=1e-4)
    return run, train


def scored(*layers):
    """Gives each layer a loss of its own, so that a metric names the one that is wrong."""
    heads = [(f"{name}_out", "linear", name, {"dim": 1}) for name, *_ in layers]
    return [*layers, *heads, *((f"{name}_loss", "squared_error", f"{name} amount", {}) for name, *_ in heads)]


def test_dense_layers(tmp_path, device):
    layers = scored(
        ("linear", "linear", "a e", {"dim": 5, "bias": False}),
        ("open_mlp", "mlp", "a", {"dims": [7, 3], "activate_last": False}),
        *((f"{name}_mlp", "mlp", "a e", {"dims": [9, 5], "activation": name}) for name in ACTIVATIONS),
        ("full_cross", "cross", "a e", {"layers": 2}),
        ("low_cross", "cross", "a e", {"layers": 3, "rank": 5}),
        *((kind, kind, "a e b", {"dim": 3}) for kind in ("dot_interaction", "fm")),
        *((kind, kind, "a e b", {}) for kind in ("sum", "concat", "add")),
        *((kind, kind, "a e", {}) for kind in ("subtract", "multiply")),
        *((kind, kind, "subtract", {}) for kind in ACTIVATIONS),
        ("slice", "slice", "concat", {"first": 5, "width": 9}),
        ("scale", "scale", "a", {"by": -1.5}),
        ("layer_norm", "layer_norm", "subtract", {"epsilon": 0.1}),
        ("unit_norm", "unit_norm", "e", {}),
        ("mean", "embedding", "weighted", {"table": "id", "pooling": "mean"}),
    )
    check(tmp_path, device, layers)


@pytest.mark.parametrize("column", ["plain", "weighted"])
def test_target_attention(tmp_path, device, column):
    layers = scored(
        ("scores", "target_attention", "past e", {"dims": [7, 3]}),
        ("shares", "target_attention", "past e", {"dims": [5], "activation": "tanh", "softmax": True}),
    )
    check(tmp_path, device, [("past", "embedding", column, {"table": "id", "pooling": "none"}), *layers])


@pytest.mark.parametrize(("ranks", "parts"), [(None, 1), (3, 2)])
def test_batch_norm(tmp_path, device, ranks, parts):
    layers = scored(
        ("fixed", "batch_norm", "a b", {"momentum": 0.3}), ("moving", "batch_norm", "e", {"epsilon": 0.1})
    )
    run, train = check(tmp_path, device, layers, ranks, parts)
    pieces = [part for batch in cut(train, BATCH) for part in cut(batch, len(batch["a"]) // parts)]
    inputs, weights = [np.hstack([p["a"], p["b"]]) for p in pieces], 0.7 ** np.arange(len(pieces))[::-1]
    moments = {"mean": [x.mean(0) for x in inputs], "variance": [x.var(0, ddof=1) for x in inputs]}
    with run.checkpoint() as file:
        for name, values in moments.items():
            want = np.average(values, axis=0, weights=weights)
            assert file[f"dense/fixed.running_{name}"][()] == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize(("ranks", "parts"), [(None, 1), (3, 2)])
def test_losses_with_task_and_row_weights(tmp_path, device, ranks, parts):
    layers = [
        ("query", "linear", "a", {"dim": 6}),
        ("logit", "linear", "a e", {"dim": 1}),
        ("click", "binary_cross_entropy", "logit label", {}),
        ("weighted_click", "binary_cross_entropy", "logit label weight", {"weight": 2}),
        ("size", "squared_error", "logit amount weight", {"weight": 0.25}),
        ("corrected", "in_batch_softmax", "query e item weight", {"temperature": 2, "weight": 0.5}),
        ("uncorrected", "in_batch_softmax", "query e item", {"log_q": False, "weight": 0.1}),
    ]
    check(tmp_path, device, layers, ranks, parts)
