"""Whole runs with experts against a PyTorch oracle: losses, metrics, and what SGD makes of the gradients."""

import json

import h5py
import numpy as np
import pytest
from conftest import RowRun, write_rows

torch = pytest.importorskip("torch")
from moe_oracle import Moe, linear, multi_task, under  # noqa: E402

STEPS, BATCH, RATE, CANDIDATES = 3, 12, 0.05, 2
COMMON = f"""
optimizer = {{ type = "sgd", learning_rate = {RATE} }}
train = {{ shuffle = false, precision = "fp32", steps = {STEPS} }}
"""
MIXTURES = {
    "plain": {},
    "one choice": {"top_k": 1, "renormalize": False, "activation": "relu", "z_weight": 0.1},
    "sigmoid": {"gate": "sigmoid", "top_k": 3, "weight_scale": 2.5, "shared_experts": 2, "z_weight": 0.1},
    "one per group": {"one_per_group": True, "activation": "silu"},
    "sigmoid, one per group": {"gate": "sigmoid", "one_per_group": True, "renormalize": False},
    "kept groups": {"gate": "sigmoid", "top_k": 4, "groups": 4, "kept_groups": 2, "bias_rate": 0.05},
    "one kept group": {"groups": 2, "kept_groups": 1, "top_k": 3, "bias_rate": 0.05},
    "capacity": {"capacity_factor": 0.75, "top_k": 3, "shared_experts": 1},
    "capacity by weight": {"capacity_factor": 0.6, "drop_order": "probs"},
}


def job_text(head, layers):
    tables = (
        "[[layers]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in layer.items())
        for layer in layers
    )
    return COMMON + head + "".join(tables)


def layer(name, kind, inputs, **keys):
    return {"name": name, "type": kind, "inputs": inputs.split()} | keys


def parameters_of(run, step):
    with h5py.File(run.folder / f"checkpoints/step-{step}/checkpoint.h5") as file:
        return {name: torch.tensor(values[()]).double() for name, values in file["dense"].items()}


def train(folder, data, text, *assignments, **choices):
    """The run, and the parameters that it started from."""
    job = folder / "job.toml"
    job.write_text(text)
    run = RowRun(folder / "run", data)
    run.train("train.steps=0", job=job)
    start = parameters_of(run, 0)
    run.resume(f"train.batch_size={BATCH}", *assignments, job=job, **choices)
    return run, start


def descend(parameters, loss):
    trained = {name: value for name, value in parameters.items() if value.requires_grad}
    slopes = torch.autograd.grad(loss, list(trained.values()))
    return parameters | {
        name: value - RATE * slope for (name, value), slope in zip(trained.items(), slopes, strict=True)
    }


def trainable(start):
    return {
        name: value.clone().requires_grad_(not name.endswith("router.bias")) for name, value in start.items()
    }


def assert_same_changes(run, start, parameters):
    for name, got in parameters_of(run, STEPS).items():
        change = (parameters[name] - start[name]).norm().item()
        assert change > 0, name
        assert (got - parameters[name]).norm().item() <= 1e-4 * change + 1e-6, name


class Samples:
    """Rows, or users' events of which the last are candidates. The last column is the target."""

    def __init__(self, folder, is_jagged):
        generator = np.random.default_rng(4)
        lengths = generator.integers(5, 14, STEPS * BATCH) if is_jagged else [1] * (STEPS * BATCH)
        self.all = [generator.normal(0.3, 1, (length, 6)).round(3) for length in lengths]
        self.asked = CANDIDATES if is_jagged else 1
        self.trained = [sample[:-CANDIDATES] for sample in self.all] if is_jagged else self.all
        rows = [
            (user, 7, time, *row) for user, sample in enumerate(self.all) for time, row in enumerate(sample)
        ]
        self.file = write_rows(folder / "data.csv", rows, "user,item,time,x1,x2,x3,x4,x5,y")
        kind = f"data.candidates = {CANDIDATES}\ndata.stride = 0" if is_jagged else 'data.kind = "rows"'
        ahead = ", known_ahead = true" if is_jagged else ""
        test = "" if is_jagged else f'data.test = "{self.file}"'
        self.head = f"""{kind}\n{test}
            data.columns.x = {{ type = "number", from = "x1..x5"{ahead} }}
            data.columns.y = {{ type = "number" }}
        """

    def errors(self, samples, parameters, moe, training):
        tokens = torch.tensor(np.concatenate(samples))
        routed = moe(linear(tokens[:, :5], under(parameters, "in")), under(parameters, "moe"), training)
        ends = np.cumsum([len(sample) for sample in samples])
        asked = [end - back for end in ends for back in range(1, self.asked + 1)]
        return linear(routed.output[asked], under(parameters, "out"))[:, 0] - tokens[asked, 5], routed


def check_mixture(folder, keys, is_jagged, micro_batches, *assignments, **choices):
    settings = {"experts": 8, "hidden_dim": 5, "aux_weight": 0.3} | keys
    moe = Moe(**settings)
    samples = Samples(folder, is_jagged)
    layers = [
        layer("in", "linear", "x", dim=7),
        layer("moe", "moe", "in", **settings),
        layer("asked", "candidates" if is_jagged else "concat", "moe"),
        layer("out", "linear", "asked", dim=1),
        layer("loss", "squared_error", "out y"),
    ]
    text = job_text(samples.head, layers)
    run, start = train(
        folder, samples.file, text, f"train.micro_batches={micro_batches}", *assignments, **choices
    )

    parameters = trainable(start)
    for step, line in enumerate(run.lines("train")):
        batch = samples.trained[step * BATCH : (step + 1) * BATCH]
        task = aux = z = counts = dropped = 0
        for first in range(0, BATCH, BATCH // micro_batches):
            part = batch[first : first + BATCH // micro_batches]
            errors, routed = samples.errors(part, parameters, moe, training=True)
            share = sum(map(len, part)) / sum(map(len, batch))
            task += errors.square().sum() / (BATCH * samples.asked)
            aux, z = aux + share * routed.aux_loss, z + share * routed.z_loss
            counts, dropped = counts + routed.counts, dropped + routed.dropped
        loss = task + moe.aux_weight * aux + moe.z_weight * z
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert line["layers.moe.aux_loss"] == pytest.approx(aux.item(), rel=1e-4)
        assert line["layers.moe.z_loss"] == pytest.approx(z.item(), rel=1e-4)
        assert line["layers.moe.dropped"] == dropped
        assert (dropped > 0) == (moe.capacity_factor > 0)
        loads = (counts / counts.sum()).tolist()
        assert [line[f"layers.moe.load.{e}"] for e in range(moe.experts)] == pytest.approx(loads, rel=1e-5)
        assert line["layers.moe.load_skew"] == pytest.approx(moe.experts * max(loads), rel=1e-5)
        parameters = descend(parameters, loss)
        if moe.bias_rate:
            parameters["moe.router.bias"] += moe.bias_rate * (counts.sum() - moe.experts * counts).sign()
    assert_same_changes(run, start, parameters)
    errors, _ = samples.errors(samples.all, parameters, moe, training=False)
    assert run.lines("test")[-1]["rmse"] == pytest.approx(errors.square().mean().sqrt().item(), rel=1e-4)


@pytest.mark.parametrize("name", MIXTURES)
def test_a_mixture_on_rows(tmp_path, name, device):
    check_mixture(tmp_path, MIXTURES[name], False, 1, device=device)


@pytest.mark.parametrize("name", ["sigmoid", "kept groups", "capacity", "capacity by weight"])
def test_a_mixture_on_sequences_in_micro_batches(tmp_path, name, device):
    check_mixture(tmp_path, MIXTURES[name], True, 2, device=device)


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        ("capacity", ["mesh.expert=4"]),
        ("capacity by weight", ["mesh.expert=2", "mesh.shard_optimizer=true"]),
        ("sigmoid", ["mesh.expert=2", "mesh.tensor=2"]),
        ("kept groups", ["mesh.expert=2", "mesh.pipeline=2", "mesh.cuts=asked"]),
    ],
)
def test_a_mixture_on_four_ranks(tmp_path, name, mesh, device):
    check_mixture(tmp_path, MIXTURES[name], True, 2, *mesh, ranks=4, device=device)


@pytest.mark.parametrize(
    ("keys", "levels", "ranks"),
    [
        ({"type": "mmoe", "experts": 3}, ["mix"], None),
        (
            {"type": "ple", "levels": 3, "task_experts": 2, "shared_experts": 3},
            ["mix.0", "mix.1", "mix.2"],
            3,
        ),
    ],
)
def test_tasks_with_gates_and_with_missing_labels(tmp_path, keys, levels, ranks, device):
    generator = np.random.default_rng(5)
    x = generator.normal(size=(STEPS * BATCH, 5)).round(3)
    clicked, bought = generator.integers(2, size=(2, STEPS * BATCH))
    clicked[BATCH : 2 * BATCH] = 0  # This step has no label for the second task.
    data = write_rows(
        tmp_path / "data.csv", zip(*x.T, clicked, bought, strict=True), "x1,x2,x3,x4,x5,clicked,bought"
    )
    head = """
        data.kind = "rows"
        data.columns.x = { type = "number", from = "x1..x5" }
        data.columns.clicked = { type = "label" }
        data.columns.bought = { type = "label" }
        data.columns.has_bought = { type = "weight", from = "clicked" }
    """
    layers = [
        layer("in", "linear", "x", dim=7),
        layer("mix", "", "in", tasks=["click", "buy"], dims=[6, 5], activation="tanh") | keys,
        layer("click_logit", "linear", "mix.click", dim=1),
        layer("buy_logit", "linear", "mix.buy", dim=1),
        layer("click", "binary_cross_entropy", "click_logit clicked"),
        layer("buy", "binary_cross_entropy", "buy_logit bought has_bought", weight=0.7, mean_over="labelled"),
    ]
    run, start = train(
        tmp_path, data, job_text(head, layers), "train.micro_batches=2", ranks=ranks, device=device
    )

    parameters = trainable(start)
    for step, line in enumerate(run.lines("train")):
        rows, clicks, sales = (
            torch.tensor(part[step * BATCH : (step + 1) * BATCH]).double() for part in (x, clicked, bought)
        )
        streams = multi_task(
            linear(rows, under(parameters, "in")),
            [under(parameters, level) for level in levels],
            ["click", "buy"],
        )
        of_clicks, of_sales = (
            torch.nn.functional.binary_cross_entropy_with_logits(
                linear(streams[task], under(parameters, f"{task}_logit"))[:, 0], labels, reduction="none"
            )
            for task, labels in (("click", clicks), ("buy", sales))
        )
        loss = of_clicks.mean() + 0.7 * (of_sales * clicks).sum() / max(clicks.sum(), 1)
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-4)
        parameters = descend(parameters, loss)
    assert_same_changes(run, start, parameters)
