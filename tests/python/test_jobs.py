import copy
import datetime
import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from clicks import make_job, make_rows
from conftest import EXAMPLES

import shoal


def test_calls_build_the_job_of_a_file():
    job = shoal.Job(seed=1, data={"kind": "rows"}, train={"batch_size": 128, "epochs": 1})
    job["optimizer"] = {"type": "adam", "learning_rate": 0.01}
    label, ids = job.column("label", "label"), job.column("id", "id")
    embedded = job.layer("embedding", ids, name="embedded", table=job.table("id", 8), pooling="sum")
    job.layer("binary_cross_entropy", job.layer("linear", embedded, name="logit", dim=1), label, name="loss")
    assert job.to_dict() == shoal.Job.load(EXAMPLES / "minimal.toml").to_dict()


def test_layers_without_names_are_numbered():
    job = shoal.Job()
    assert [job.layer("relu", "x") for _ in range(3)] == ["relu", "relu2", "relu3"]
    assert job["layers.relu2.inputs"] == ["x"]
    assert "layers.relu4" not in job


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ('a"b\\c\n\x7f\x00é😀', None),
        ("3", None),
        (1e-30, None),
        (-(2**63), None),
        (np.float32(0.5), 0.5),
        (np.arange(2), [0, 1]),
        (Path("a b/c"), "a b/c"),
        (datetime.date(2024, 2, 29), None),
        ({"odd.key": [{"x": True}], "gone": None}, {"odd.key": [{"x": True}]}),
    ],
)
def test_a_value_comes_back(value, kept):
    job = shoal.Job(key=value)
    assert shoal.Job.from_toml(job.to_toml())["key"] == (value if kept is None else kept)


def test_copies_share_nothing_and_use_changes_nothing():
    job = make_job()
    before = job.to_toml()
    for other in (job.copy(), copy.copy(job), copy.deepcopy(job)):
        other["layers.mlp.dims"] = [2]
        other.layer("relu", "mlp")
    shoal.Model(job, device="cpu")
    assert job.to_toml() == before


def test_a_job_travels_with_its_paths(tmp_path):
    (tmp_path / "job.toml").write_text('[data]\ntrain = "a*.csv"\n[tables.t]\nstart_from = "t.txt"\n')
    job = pickle.loads(pickle.dumps(shoal.Job.load(tmp_path / "job.toml")))
    assert str(tmp_path / "a*.csv") in job["data.train"]
    assert str(tmp_path / "t.txt") in job["tables.t.start_from"]
    assert sorted(job) == ["data", "tables"]


def test_a_key_can_be_removed():
    job = make_job()
    del job["layers.mlp.dropout"], job["train"], job["optimizer.type"]
    assert job["layers.mlp"].keys() == {"name", "type", "inputs", "dims"}
    assert ("train" in job, job["optimizer"]) == (False, {"learning_rate": 0.02})
    with pytest.raises(KeyError):
        del job["train.epochs"]


def test_the_reference_is_the_commands():
    for name, describe in (("layers", shoal.layers), ("keys", shoal.keys)):
        assert describe() == json.loads(subprocess.check_output([os.environ["SHOAL"], name, "--json"]))


def test_refusals_name_the_key_and_change_nothing(tmp_path):
    job = make_job()
    before = job.to_toml()
    loop = []
    loop.append(loop)
    for value in (None, object(), 2**64, loop, b"bytes"):
        with pytest.raises(TypeError, match=r"train\.epochs"):
            job["train.epochs"] = value
    with pytest.raises(shoal.InputError, match="nothing"):
        job.update({"seed": 5, "layers.nothing.dim": 1})
    assert job.to_toml() == before
    job["train.epocs"] = 2
    with pytest.raises(shoal.InputError, match=r"^train\.epocs.*epochs"):
        shoal.Model(job)
    (tmp_path / "job.toml").write_text("seed = 1\n[train]\nepochs = -1\n")
    with pytest.raises(shoal.InputError, match=r"job\.toml:3: train\.epochs"):
        shoal.train(tmp_path / "job.toml", tmp_path / "run")


def test_a_first_job_trains(tmp_path):
    pq.write_table(make_rows(400), tmp_path / "clicks.parquet")
    job = shoal.Job.for_data(tmp_path / "clicks.parquet", label="label")
    assert job["data.columns.label.type"] == "label"
    assert shoal.train(job, tmp_path / "run", device="cpu")["step"] > 0
