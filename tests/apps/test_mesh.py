"""A job gives the same run on every mesh, and takes what its plan says."""

import json

import numpy as np
import pytest
from conftest import near, shoal, the_error
from mesh_jobs import (
    NAMES,
    PIPELINE,
    SHARDED,
    STEPS,
    TENSOR,
    ExampleRun,
    assert_as_planned,
    assert_same_run,
    runs_alone,
    saved,
    write_data,
)

MESHES = {
    "tensor": [TENSOR],
    "pipeline": [PIPELINE],
    "both": [TENSOR, PIPELINE],
    "interleaved": [PIPELINE, "mesh.chunks=2", SHARDED],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("mesh"))


@pytest.fixture(scope="module")
def alone(tmp_path_factory, data):
    return runs_alone(tmp_path_factory, data)


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("name", NAMES)
def test_an_example_trains_as_on_one_rank_and_as_planned(tmp_path, data, alone, name, mesh, device):
    run = ExampleRun(tmp_path, name, data)
    run.train(STEPS, *MESHES[mesh], ranks=4, device=device)
    assert_same_run(run, alone(name, device))
    plan = run.plan(4, STEPS, *MESHES[mesh], device=device)
    assert_as_planned(run.usage(), plan, has_fixed_rows=name == "criteo_dcn")


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_goes_on_under_any_mesh(tmp_path, data, alone, name, device):
    run = ExampleRun(tmp_path, name, data)
    layouts = [
        (4, [TENSOR, SHARDED]),
        (3, ["mesh.pipeline=3"]),
        (None, []),
        (4, MESHES["both"]),
        (2, [TENSOR]),
    ]
    for steps, (ranks, mesh) in enumerate(layouts, 1):
        run.resume(f"train.steps={steps}", *mesh, ranks=ranks, device=device)
    assert_same_run(run, alone(name, device))
    # The saved mesh gives way on ranks that it does not fit, and to another.
    for ranks, mesh in [(None, []), (2, []), (2, ["--set", PIPELINE])]:
        scores = json.loads(shoal("eval", run.folder, "--device", device, *mesh, ranks=ranks).stdout)
        assert scores == near(run.lines("test")[-1], rel=5e-3)


def test_a_resumed_run_on_one_mesh_has_the_same_bits(tmp_path, data, device):
    whole, parts = (ExampleRun(tmp_path / folder, "movielens_hstu_large", data) for folder in "ab")
    mesh = [TENSOR, SHARDED, "optimizer.clip_norm=0.5", "train.precision=bf16"]
    whole.train("train.steps=4", *mesh, ranks=4, device=device)
    for steps in (2, 4):
        parts.resume(f"train.steps={steps}", *mesh, ranks=4, device=device)
    assert parts.lines("train") == whole.lines("train")
    np.testing.assert_equal(saved(parts), saved(whole))


@pytest.mark.parametrize("sharding", ["hashed", "replicated"])
def test_an_id_counts_once_however_many_ranks_hold_its_sample(tmp_path, data, sharding):
    filtered = [
        STEPS,
        "tables.item.admit_count=6",
        f"tables.item.sharding={sharding}",
        "layers.encoder.blocks=2",
    ]
    one, four = (ExampleRun(tmp_path / folder, "movielens_hstu_large", data) for folder in "ab")
    one.train(*filtered)
    four.train(*filtered, TENSOR, PIPELINE, ranks=4)
    assert_same_run(four, one)
    for figure in ("admitted", "rejected", "unique_ratio", "left_out_targets", "left_out_negatives"):
        counts = [[line[f"tables.item.{figure}"] for line in run.lines("train")] for run in (one, four)]
        assert counts[0] == counts[1]
        assert any(counts[0])


def test_a_mesh_that_does_not_fit_is_refused_once_and_writes_nothing(tmp_path, data):
    run = ExampleRun(tmp_path / "run", "criteo_dcn", data)
    message = the_error(run.train(TENSOR, ranks=3, status=2))
    assert "needs a multiple of 2 ranks, but the job has 3" in message
    assert not run.folder.exists()
