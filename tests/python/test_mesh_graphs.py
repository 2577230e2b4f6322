import json
import math
import os
import pickle
import subprocess

import pytest
from argument_sweep import sweep
from conftest import EXAMPLES

import shoal
from shoal import mesh
from shoal.mesh import Partial, Replicate, Shard

MLP = """
[data]
kind = "rows"
train = "{data}"
columns = {{ label = {{ type = "label" }}, id = {{ type = "id" }} }}

[tables.id]
dim = 8

[[layers]]
name = "embedded"
type = "embedding"
inputs = ["id"]
table = "id"
pooling = "sum"

[[layers]]
name = "up"
type = "linear"
inputs = ["embedded"]
dim = 7

[[layers]]
name = "down"
type = "linear"
inputs = ["up"]
dim = 6

[[layers]]
name = "logit"
type = "linear"
inputs = ["down"]
dim = 1

[[layers]]
name = "loss"
type = "binary_cross_entropy"
inputs = ["logit", "label"]

[train]
batch_size = 8

[mesh]
{keys}
"""


@pytest.fixture
def job_with(tmp_path):
    data = tmp_path / "clicks.csv"
    data.write_text("label,id\n" + "".join(f"{row % 2},{row}\n" for row in range(64)))

    def write(keys):
        (tmp_path / "job.toml").write_text(MLP.format(data=data, keys=keys))
        return tmp_path / "job.toml"

    return write


def named(graph, name):
    return next(node for node in graph.nodes if node.name == name)


def test_a_product_by_columns_and_one_by_rows_share_a_sum(job_with):
    graph = mesh.distributed_graph(job_with("tensor = 2"), 4, device="cpu")
    assert str(graph.process_mesh).startswith(
        "{shape: [1,2,2], process_ids: [0,1,2,3], dim_names: [pipeline,"
    )
    up, down, total = (named(graph, name) for name in ("up", "down", "down'"))
    assert (up.output.shape, up.output.dtype) == ((None, 7), "float32")
    assert up.output.distribution.placements == (Shard(0), Shard(1))
    assert down.inputs == (up.output,)
    assert down.parameters[0].distribution.placements == (Replicate(), Shard(0))
    assert down.distribution.operands == tuple(value.distribution for value in down.parameters + down.inputs)
    assert down.distribution.results[0].placements == (Shard(0), Partial())
    assert (total.kind, total.steps, total.gradient_steps) == ("reshard", ("p_to_r(tensor)",), ())
    assert named(graph, "embedded").inputs[0].dtype == "int64"
    assert named(graph, "loss").output is None


def test_a_dense_graph_has_local_shapes_and_no_distributions(job_with):
    graph = mesh.distributed_graph(job_with("tensor = 2"), 4)
    for rank, width in enumerate([4, 3, 4, 3]):
        dense = mesh.dist_to_dense(graph, rank)
        up = named(dense, "up")
        assert (up.output.shape, up.output.dtype) == ((None, width), "bfloat16")
        assert [value.shape for value in up.parameters] == [(8, width), (width,)]
        assert named(dense, "down").parameters[0].shape == (width, 6)
        assert up.output.id == named(graph, "up").output.id
        assert {node.kind for node in dense.nodes} == {"layer", "collective"}
        for node in dense.nodes:
            assert all(one.distribution is None for one in (node, *node.inputs, *node.parameters))
        assert pickle.loads(pickle.dumps(dense)) == dense


def test_segments_take_turns_at_the_stages(job_with):
    graph = mesh.distributed_graph(job_with('pipeline = 2\nchunks = 2\ncuts = ["down", "logit", "loss"]'), 2)
    layers = [named(graph, name).distribution for name in ("up", "down", "logit", "loss")]
    places = [(*layer.process_mesh.process_ids, layer.chunk_id) for layer in layers]
    assert places == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert [(node.kind, node.name, node.chunk) for node in mesh.dist_to_dense(graph, 1).nodes] == [
        ("receive", "up", 0),
        ("layer", "down", 0),
        ("send", "down", 0),
        ("receive", "logit", 1),
        ("layer", "loss", 1),
    ]


def test_dense_graphs_are_those_of_shoal_plan(job_with):
    job = job_with("pipeline = 2\ntensor = 2")
    command = [os.environ.get("SHOAL", "shoal"), "plan", job, "--ranks", "8", "--json"]
    plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    graph = mesh.distributed_graph(job, 8)
    assert len(plan["ranks"]) == 4
    for planned in plan["ranks"]:
        for node, wanted in zip(
            mesh.dist_to_dense(graph, planned["rank"]).nodes, planned["graph"], strict=True
        ):
            assert (node.name, node.kind, node.chunk) == (wanted["name"], wanted["kind"], wanted["chunk"])
            assert node.output is None or node.output.shape[1] == wanted["width"]
            assert bool(node.steps) == (wanted.get("forward", "none") != "none")
            assert bool(node.gradient_steps) == (wanted.get("backward", "none") != "none")
            elements = [math.prod(parameter.shape) for parameter in node.parameters]
            assert elements == [parameter["elements"] for parameter in wanted.get("parameters", [])]


def test_experts_are_spread_and_the_job_is_left_alone():
    job = shoal.Job.load(EXAMPLES / "movielens_hstu_moe.toml", {"data.train": "unread.dat", "mesh.expert": 4})
    before = job.to_toml()
    graph = mesh.distributed_graph(job, 8)

    def shape_of_up(nodes):
        return next(
            one.shape for node in nodes for one in node.parameters if one.name == "mixture.experts.up"
        )

    whole = shape_of_up(graph.nodes)
    assert whole[0] == 8
    assert shape_of_up(mesh.dist_to_dense(graph, 5).nodes) == (2, *whole[1:])
    assert job.to_toml() == before


def test_wrong_arguments_raise(job_with):
    job = job_with("tensor = 2")
    with pytest.raises(shoal.InputError, match="the mesh does not fit"):
        mesh.distributed_graph(job, 3)
    with pytest.raises(TypeError, match=r"^job: "):
        mesh.distributed_graph(None, 2)
    sweep(mesh.dist_to_dense, {"graph": mesh.distributed_graph(job, 2), "rank": 1})
    plain = job_with("")
    sweep(lambda **arguments: mesh.distributed_graph(plain, **arguments), {"ranks": 2, "device": "cpu"})
