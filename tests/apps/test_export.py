"""What `shoal export` keeps, drops and refuses."""

import math
import random
import resource
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import EXAMPLES, measures_memory, near, peak_kibibytes_of, shoal, the_error, write_rows
from mesh_jobs import write_data
from model_jobs import evaluate, export, from_the_manual, inspect, numbers, predict, train
from test_examples import write_choices

vectors_by_id = from_the_manual("vectors_by_id")

SMALLER = {
    "criteo_dcn_large": ["tables.ids.dim=8", "layers.crossed.rank=16", "layers.top.dims=[32, 1]"],
    "long_histories_stu": ["layers.widened.dim=64", "layers.encoder.blocks=2"],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The keys that name an example's files, with those to predict last."""
    folder = tmp_path_factory.mktemp("data")
    keys = write_data(folder)
    choices = [write_choices(folder / f"choices{seed}.csv", 300, seed) for seed in (1, 2)]

    def of(name):
        if name.startswith("criteo"):
            return keys["criteo_dcn"]
        if name == "movielens_hstu_ranking":
            return keys[name][::-1]
        if 'kind = "rows"' not in (EXAMPLES / f"{name}.toml").read_text():
            return keys["movielens_hstu_large"]
        renamed = ["data.columns.id.from=item"] if name == "minimal" else []
        return [*renamed, f"data.train={choices[0]}", f"data.test={choices[1]}"]

    return of


def train_example(name, data, folder, *assignments, **where):
    usual = ["train.steps=4", "train.batch_size=32", *SMALLER.get(name, [])]
    return train(name, folder / "run", *data(name), *usual, *assignments, **where)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.toml")))
def test_every_example_scores_as_its_checkpoint(data, tmp_path, name, device):
    tested = train_example(name, data, tmp_path, device=device)
    model = export(tmp_path / "run")
    shutil.rmtree(tmp_path / "run")
    assert evaluate(model, device=device) == near(tested, 1e-5)
    rows = predict(model, data(name)[-1].partition("=")[2], device=device)
    assert len(rows) >= 100
    assert np.isfinite(numbers(rows, list(rows[0])[-1])).all()
    assert "dropout" not in {layer["type"] for layer in inspect(model)["layers"].values()}


@pytest.mark.parametrize("name", ["criteo_dcn", "movielens_hstu_ranking", "movielens_hstu_moe"])
def test_a_gpu_scores_in_bf16_as_it_trained(data, tmp_path, name, gpu):
    tested = train_example(name, data, tmp_path, "train.precision=bf16", device=gpu)
    assert evaluate(export(tmp_path / "run"), device=gpu) == near(tested, 1e-5)


@pytest.mark.parametrize(
    ("name", "ranks", "mesh"),
    [
        ("criteo_dcn", 4, "mesh.tensor=2"),
        ("movielens_hstu_moe", 2, "mesh.expert=2"),
        ("two_towers", 3, "mesh={}"),
    ],
)
def test_any_ranks_train_and_evaluate_one_model(data, tmp_path, name, ranks, mesh):
    tested = train_example(name, data, tmp_path, mesh, ranks=ranks)
    shoal("export", tmp_path / "run", tmp_path / "model.h5", ranks=2)
    for count in (None, 5 - ranks + 1):
        assert evaluate(tmp_path / "model.h5", ranks=count) == near(tested, 1e-5)


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    """A run of the minimal job, its data, and its table in the checkpoint."""
    folder = tmp_path_factory.mktemp("clicks")
    generator = random.Random(1)
    ids = [*range(-1, 99), *(int(generator.expovariate(0.05)) % 99 for _ in range(900))]
    path = write_rows(
        folder / "rows.csv", [(int(generator.random() < 0.2 + key % 2 / 2), key) for key in ids]
    )
    train("minimal", folder / "run", f"data.train={path}", f"data.test={path}", "train.epochs=5", ranks=2)
    with h5py.File(folder / "run/checkpoints/latest/checkpoint.h5") as checkpoint:
        table = {name: values[()] for name, values in checkpoint["tables/id"].items()}
    return folder / "run", path, table


@pytest.mark.parametrize(
    ("precision", "row_bytes", "step"),
    [
        ("fp32", 32, 0),
        ("fp16", 16, 2**-11),
        ("fp8", 8, 2**-4),
        ("int8", 12, 1 / 200),
        ("int4", 8, 1 / 14),
        ("int2", 6, 0.34),
    ],
)
def test_h5py_alone_gives_the_scores(clicks, precision, row_bytes, step, device):
    run, path, table = clicks
    model = export(run, "--precision", precision)
    vectors = vectors_by_id(model, "id")
    for key, weights in zip(table["ids"], table["weights"], strict=True):
        assert np.abs(vectors[key] - weights).max() <= step * np.abs(weights).max()
    with h5py.File(model) as file:
        assert file["tables/id/rows"].shape == (100, row_bytes)
        assert 'type = "linear"' in from_the_manual("description")(file)
        weight, bias = file["dense/logit.weight"][:, 0], file["dense/logit.bias"][0]
    rows = predict(model, path, "--columns", "id", device=device)
    logits = np.array([vectors[int(row["id"])] @ weight + bias for row in rows])
    assert numbers(rows) == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-6)


@pytest.mark.parametrize(
    ("by", "share", "kept"), [("norm", "0.07", 7), ("norm", "id=0.501", 51), ("count", "0.8", 80)]
)
def test_pruning_keeps_the_best_rows(clicks, by, share, kept):
    run, path, table = clicks
    norms = np.linalg.norm(table["weights"].astype(np.float64), axis=1)
    best = table["ids"][np.lexsort([norms, table["counts"]] if by == "count" else [norms])[-kept:]]
    model = export(run, "--keep", share, "--keep-by", by, "--outputs", "embedded")
    assert sorted(vectors_by_id(model, "id")) == sorted(best)
    for row in predict(model, path, "--columns", "id"):
        assert (float(row["embedded.1"]) != 0) == (int(row["id"]) in best)
    assert "no metrics" in the_error(shoal("eval", model, status=2))


def frozen_run(folder, weights):
    with h5py.File(folder / "vectors.h5", "w") as file:
        file["ids"], file["weights"] = np.arange(len(weights)), weights
    keys = [
        f"tables.id.dim={weights.shape[1]}",
        f"tables.id.start_from={folder / 'vectors.h5'}",
        "tables.id.frozen=true",
    ]
    train("minimal", folder / "run", f"data.train={write_rows(folder / 'rows.csv', [(1, 0)])}", *keys)
    return folder / "run"


def test_rows_that_tie_with_the_last_stay(tmp_path):
    run = frozen_run(tmp_path, np.array([[1, 0], [0, 2], [-2, 0], [3, 0], [0, 0]], np.float32))
    assert sorted(vectors_by_id(export(run, "--keep", "0.4", "--keep-by", "norm"), "id")) == [1, 2, 3]


@measures_memory
def test_memory_does_not_grow_with_the_table(tmp_path_factory):
    peaks = []
    for rows in (600_000, 2_400_000):
        run = frozen_run(
            tmp_path_factory.mktemp("large"), np.random.default_rng(1).random((rows, 8), np.float32)
        )
        flags = ["--precision=fp8", "--keep=0.9", f"--set=data.cache={run.parent}"]
        peaks.append(peak_kibibytes_of("export", run, run.parent / "model.h5", *flags))
        assert inspect(run.parent / "model.h5")["tables"]["id"]["rows"] == math.ceil(0.9 * rows)
        shutil.rmtree(run.parent)
    assert peaks[1] < peaks[0] + 6 * 1024


def test_outputs_drop_other_tasks_and_leaves_change_no_score(data, tmp_path):
    train_example("several_tasks_ple", data, tmp_path)
    path = data("several_tasks_ple")[-1].partition("=")[2]
    whole = export(tmp_path / "run")
    one = export(tmp_path / "run", "--outputs", "liked", name="one.h5")
    leaves = export(tmp_path / "run", "--outputs", "liked", "--leaf", "ple,mlp", name="leaves.h5")
    reports = [inspect(model) for model in (whole, one, leaves)]
    assert reports[1]["dense"].keys() < reports[2]["dense"].keys() < reports[0]["dense"].keys()
    types = [{layer["type"] for layer in report["layers"].values()} for report in reports]
    assert ("mix" in types[1], "ple" in types[1], "mix" in types[2], "ple" in types[2]) == (
        True,
        False,
        False,
        True,
    )
    assert reports[0]["inputs"] == ["item", "user"]
    want = numbers(predict(whole, path), "liked")
    for model in (one, leaves):
        assert numbers(predict(model, path)) == pytest.approx(want, abs=1e-6)
    assert evaluate(one)["auc"] == pytest.approx(evaluate(whole)["liked.auc"])


def test_a_fixed_column_leaves_the_inputs(data, tmp_path):
    train_example("din", data, tmp_path)
    model = export(tmp_path / "run", "--fix", "user=u7", name="fixed.h5")
    report = inspect(model)
    assert (report["inputs"], report["fixed"]) == (["history", "item"], {"user": "u7"})
    assert report["tables"]["user"]["rows"] == 1
    header = "user,item,history"
    given = write_rows(tmp_path / "given.csv", [("u7", 71, "72|73"), ("u7", 5, "")], header)
    want = predict(export(tmp_path / "run"), given)
    assert predict(model, given) == want
    assert predict(model, write_rows(tmp_path / "a.csv", [(71, "72|73"), (5, "")], "item,history")) == want
    other = write_rows(tmp_path / "other.csv", [("", 1, ""), ("u8", 2, "")], header)
    assert "line 3: the export fixed 'user' to \"u7\"" in the_error(shoal("predict", model, other, status=2))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--precision=int3"], "did you mean 'int"),
        (["--precision=item=int8"], "no table 'item'"),
        (["--precision=int2"], "table 'id' has width 2, but int2 needs a multiple of 4"),
        (["--precision=fp16"], "table 'id', id 1: the value 100000 is too large for fp16"),
        (["--precision=fp8"], "fp8 ends at"),
        (["--keep=0"], "expected a fraction"),
        (["--keep=50%"], "expected a fraction"),
        (["--outputs=los"], "did you mean 'loss'"),
        (["--leaf=mpl"], "no type of layer 'mpl'"),
        (["--fix=label=1"], "read no column 'label'"),
        (["--set=tables.id.dim=4"], "keeps the model"),
    ],
)
def test_a_failed_export_leaves_the_file(overflowing, flags, cause):
    model = overflowing.parent / "model.h5"
    model.write_text("earlier")
    before = sorted(model.parent.iterdir())
    assert cause in the_error(shoal("export", overflowing, model, *flags, status=2))
    assert (model.read_text(), sorted(model.parent.iterdir())) == ("earlier", before)


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    return frozen_run(tmp_path_factory.mktemp("overflowing"), np.array([[1, 2], [3, 1e5]], np.float32))


def test_a_full_disk_leaves_the_file(clicks, tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    model = tmp_path / "model.h5"
    model.write_text("earlier")
    assert "model.h5" in the_error(shoal("export", clicks[0], model, status=1, preexec_fn=limit))
    assert (model.read_text(), list(tmp_path.iterdir())) == ("earlier", [model])
    manifest = clicks[0] / "checkpoints/latest/checkpoint.h5"
    assert "choose another" in the_error(shoal("export", clicks[0], manifest, status=2))
    assert "is part of a checkpoint" in the_error(shoal("predict", manifest, clicks[1], status=2))


def test_damage_is_refused_or_harmless(clicks, tmp_path):
    run, path, _ = clicks
    model = export(run, "--precision=int8")
    whole, want = model.read_bytes(), shoal("predict", model, path, "--device=cpu").stdout
    with h5py.File(model) as file:
        arrays = ["model", "dense/logit.weight", "tables/id/ids", "tables/id/rows"]
        inside = [file[name].id.get_offset() + 9 for name in arrays]
    damaged = tmp_path / "damaged.h5"
    for place in [*inside, *random.Random(1).sample(range(len(whole)), 25)]:
        damaged.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        done = shoal("predict", damaged, path, "--device=cpu", status=2 if place in inside else None)
        assert done.stdout == want or (done.returncode == 2 and "damaged.h5" in the_error(done))
    for size in (0, 5, len(whole) // 2, len(whole) - 1):
        damaged.write_bytes(whole[:size])
        assert "damaged.h5" in the_error(shoal("eval", damaged, "--device=cpu", status=2))


def test_a_newer_model_is_refused(clicks):
    model = export(clicks[0])
    with h5py.File(model, "r+") as file:
        file.attrs.modify("format_version", 2)
    for command in (["predict", model, clicks[1]], ["eval", model], ["inspect", model]):
        assert "format_version is 2" in the_error(shoal(*command, status=2))


@pytest.mark.parametrize(
    "release", sorted((Path(__file__).parent / "released_models").iterdir()), ids=lambda path: path.name
)
def test_a_released_model_scores_as_it_did(release, device):
    """Never regenerate one: they pin the format, the nodes' keys and the columns' transforms."""
    got = predict(release / "model.h5", release / "data.csv", device=device)
    header, *lines = (line.split(",") for line in (release / "expected.csv").read_text().splitlines())
    assert [list(row) for row in got] == [header] * len(lines)
    for row, line in zip(got, lines, strict=True):
        for cell, old in zip(row.values(), line, strict=True):
            assert cell == old or float(cell) == pytest.approx(float(old), abs=1e-5)
