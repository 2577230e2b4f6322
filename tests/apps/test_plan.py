"""What `shoal plan` shows of the passes, and what they refuse. test_mesh.py checks its figures."""

import json

import pytest
from conftest import EXAMPLES, MINIMAL, shoal, the_error, write_rows
from mesh_jobs import PIPELINE, TENSOR, ExampleRun, write_data


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    data = write_data(folder)
    return {name: ExampleRun(folder, name, data) for name in data}


@pytest.fixture
def dcn(jobs):
    return jobs["criteo_dcn"]


@pytest.fixture
def hstu(jobs):
    return jobs["movielens_hstu_large"]


def nodes_of(rank, prefix):
    return [
        (node["name"], node["placement"], node["width"], node.get("forward"), node.get("backward"))
        for node in rank["graph"]
        if node["name"].startswith(prefix)
    ]


def test_an_mlp_splits_columns_and_then_rows(dcn):
    plan = dcn.plan(2, TENSOR, "layers.deep.dims=[255, 128]", "mesh.keep_whole=crossed")
    for rank, width in zip(plan["ranks"], [128, 127], strict=True):
        assert nodes_of(rank, ("crossed'", "deep")) == [
            ("crossed'", "R", 637, "none", "all-reduce"),
            ("deep.0", "S(1)", width, None, None),
            ("deep.0.activation", "S(1)", width, None, None),
            ("deep.1", "P", 128, None, None),
            ("deep.1'", "R", 128, "all-reduce", "none"),
            ("deep.1.activation", "R", 128, None, None),
        ]


def test_a_thin_cross_splits_its_columns_and_the_mlp_goes_on_with_them(dcn):
    rank = dcn.plan(2, TENSOR)["ranks"][1]
    assert nodes_of(rank, ("crossed", "deep"))[1:4] == [
        ("crossed.inputs'", "S(1)", 318, "slice", "all-gather"),
        ("crossed", "S(1)", 318, None, None),
        ("deep.0", "P", 256, None, None),
    ]
    # Two layers each sum 32 rows of rank 64, forward and backward.
    assert [node["bytes_per_step"] for node in rank["graph"] if node["name"] == "crossed"] == [
        2 * 2 * 32 * 64 * 4
    ]


def test_annotations_decide_and_the_longest_name_wins(dcn):
    rank = dcn.plan(2, TENSOR, 'mesh.keep_whole=["crossed", "deep"]', "mesh.split_rows=deep.1")["ranks"][0]
    assert nodes_of(rank, "deep")[:4] == [
        ("deep.0", "R", 256, None, None),
        ("deep.0.activation", "R", 256, None, None),
        ("deep.0.activation'", "S(1)", 128, "slice", "all-gather"),
        ("deep.1", "P", 128, None, None),
    ]


def test_a_block_splits_its_heads_and_sums_once_each_way(hstu):
    assert nodes_of(hstu.plan(2, TENSOR)["ranks"][1], "encoder.3") == [
        ("encoder.3.norm", "R", 50, None, None),
        ("encoder.3.norm'", "R", 50, "none", "all-reduce"),
        ("encoder.3.uvqk", "S(1)", 100, None, None),
        ("encoder.3.mixer", "S(1)", 25, None, None),
        ("encoder.3.out", "P", 50, None, None),
        ("encoder.3.out'", "R", 50, "all-reduce", "none"),
    ]


def test_heads_that_do_not_divide_are_said_once(hstu):
    done = hstu.try_plan(4, "mesh.tensor=4")
    assert done.stderr.count("mesh.tensor = 4 does not divide heads = 2") == 1


def test_chunks_go_round_the_stages(hstu):
    plan = hstu.plan(2, PIPELINE, "mesh.chunks=2", 'mesh.cuts=["encoder.2", "encoder.4", "encoder.6"]')
    blocks = [
        [(node["chunk"], int(node["name"].split(".")[1])) for node in rank["graph"] if "uvqk" in node["name"]]
        for rank in plan["ranks"]
    ]
    assert blocks == [[(0, 0), (0, 1), (1, 4), (1, 5)], [(0, 2), (0, 3), (1, 6), (1, 7)]]


def test_cuts_fall_between_blocks_where_least_crosses(hstu):
    first = hstu.plan(2, PIPELINE)["ranks"][0]
    assert [node["width"] for node in first["graph"] if node["kind"] == "send"] == [50]
    assert sum("uvqk" in node["name"] for node in first["graph"]) == 4


@pytest.mark.parametrize(
    ("mesh", "part"),
    [
        (TENSOR, "parameters"),
        (TENSOR, "activations"),
        (PIPELINE, "parameters"),
        ("mesh.shard_optimizer=true", "optimizer"),
    ],
)
def test_memory_falls(hstu, mesh, part):
    whole = hstu.plan(1)["ranks"][0]["memory"][part]
    assert max(rank["memory"][part] for rank in hstu.plan(2, mesh)["ranks"]) < 0.8 * whole


def test_a_huge_table_on_many_ranks(dcn):
    huge = ["tables.ids.expected_rows=10_000_000_000", "tables.ids.sharding=auto", "train.batch_size=65536"]
    plan = dcn.plan(1024, *huge, TENSOR, PIPELINE, device="cuda")
    (table,) = plan["tables"]
    assert (plan["mesh"]["data"], table["sharding"]) == (256, "hashed")
    assert table["bytes_per_rank"] == pytest.approx(1e10 / 1024 * (2 * 16 * 4 + 44), rel=0.01)
    slower = dcn.plan(1024, *huge, TENSOR, PIPELINE, "cluster.network_gb_per_s=0.1", device="cuda")
    assert slower["projection"]["step_ms"] > 2 * plan["projection"]["step_ms"]


def test_a_table_that_does_not_fit_is_said_so(dcn):
    warnings = dcn.try_plan(2, "tables.ids.expected_rows=10_000_000_000").stderr
    assert "a rank needs 860 GB, and cluster.memory_gb is 85" in warnings
    assert "table 'ids' does not fit: a rank would hold 5000000000 rows" in warnings


def plan_and_run(job, folder, *assignments, ranks=1, runs=True):
    arguments = [job, "--device=cpu", *(f"--set={assignment}" for assignment in assignments)]
    plan = json.loads(shoal("plan", *arguments, "--ranks", ranks, "--json").stdout)
    if not runs:
        return plan, None
    shoal("train", *arguments, "--out", folder, ranks=ranks if ranks > 1 else None)
    return plan, json.loads((folder / "usage.json").read_text())["ranks"]


@pytest.mark.parametrize(("admit_count", "rows"), [(1, 600), (3, 100)])
def test_a_tables_rows_do_not_depend_on_the_ranks(tmp_path, admit_count, rows):
    ids = [*range(100), *range(600), *range(100)]
    data = write_rows(tmp_path / "rows.csv", [(number % 2, number) for number in ids])
    for ranks in (1, 8, 1024):
        settings = [f"data.train={data}", "train.epochs=1", f"tables.id.admit_count={admit_count}"]
        plan, _ = plan_and_run(MINIMAL, tmp_path, *settings, ranks=ranks, runs=False)
        assert plan["tables"][0]["rows"] == rows


def test_ids_that_crowd_on_one_rank_are_planned_there(tmp_path):
    data = write_rows(tmp_path / "rows.csv", [(number % 2, 8 * number + 1) for number in range(6000)])
    settings = [f"data.train={data}", "tables.id.dim=512", "train.epochs=1", "train.batch_size=200"]
    plan, usage = plan_and_run(MINIMAL, tmp_path / "run", *settings, ranks=2)
    assert "one rank would hold 100% of the rows of table 'id'" in plan["warnings"][0]
    assert plan["ranks"][0]["memory_bytes"] == pytest.approx(usage[1]["memory_bytes"], rel=0.15)


def test_the_losses_own_buffers_are_planned(tmp_path, hstu):
    rows = [(1, f"u{n % 50}", n % 300, f"{n % 7}|{n % 11}", "a|b") for n in range(4096)]
    pairs = write_rows(tmp_path / "pairs.csv", rows, "label,user,item,history,tags")
    for name, settings in {
        "two_towers": [f"data.train={pairs}", "train.batch_size=2048"],
        "large_catalogue_stu": [*hstu.data, "train.batch_size=64"],
    }.items():
        plan, usage = plan_and_run(EXAMPLES / f"{name}.toml", tmp_path / name, *settings, "train.steps=2")
        assert plan["ranks"][0]["memory_bytes"] == pytest.approx(usage[0]["memory_bytes"], rel=0.15), name
    # Each rank has one row or none, but the batch has more.
    plan_and_run(EXAMPLES / "two_towers.toml", tmp_path, f"data.train={pairs}", ranks=1024, runs=False)


def test_a_batch_larger_than_the_data_is_planned_whole_if_a_share_is_there(dcn):
    whole = dcn.plan(4, "train.batch_size=6400")
    assert (whole["batch_size"], len(whole["warnings"])) == (6400, 1)
    assert (
        whole["ranks"][0]["memory"]["activations"]
        == dcn.plan(1, "train.batch_size=1600")["ranks"][0]["memory"]["activations"]
    )
    short = dcn.plan(2, "train.batch_size=6400")
    assert (
        "1600 samples, fewer than train.batch_size; this plan is for batches of 3200" in short["warnings"][0]
    )


def test_auto_copies_only_a_small_table_and_a_run_agrees(tmp_path, jobs):
    run = ExampleRun(
        tmp_path, "movielens_hstu_large", {"movielens_hstu_large": jobs["movielens_hstu_large"].data}
    )
    auto = ["tables.item.sharding=auto", "train.steps=4", "layers.encoder.blocks=1"]
    assert run.plan(3, *auto)["tables"][0]["sharding"] == "hashed"
    plan = run.plan(3, *auto, "tables.item.expected_rows=60")
    assert plan["tables"][0]["sharding"] == "replicated"
    run.train(*auto, "tables.item.expected_rows=60", ranks=3)
    # Each rank sends all 60 ids and their gradients to two others.
    for rank in (plan["ranks"][0], run.usage()[0]):
        assert rank["bytes_per_step"]["tables"]["sent"] == 2 * 60 * (12 + 50 * 4)


def test_the_text_has_every_section(dcn):
    text = dcn.try_plan(4, TENSOR, PIPELINE).stdout
    for title in ("Tables", "Stage 1, as rank 2", "Memory", "Bytes in a step", "Projected, not measured"):
        assert f"\n{title}" in text


@pytest.mark.parametrize(
    ("mesh", "cause"),
    [
        (["mesh.tensor=3"], "is 1 x 3, which needs a multiple of 3 ranks, but the job has 4"),
        ([TENSOR, "mesh.data=4"], "is 1 x 4 x 2 = 8 ranks, but the job has 4"),
        (["mesh.ranks=[0, 1, 1, 3]"], "mesh.ranks: process id 1 is listed twice"),
        (["mesh.ranks=[0, 1, 2, 4]"], "each of the job's ranks, 0 to 3"),
        (
            [TENSOR, "mesh.split_rows=encoder.0.out", "mesh.split_columns=encoder.0.out"],
            "the axis 'tensor' cannot split two dims of one tensor",
        ),
        (["mesh.split_rows=encoder", "mesh.keep_whole=encoder"], "either split or whole"),
        (["mesh.split_rows=query"], "no layer whose weights can be split is named 'query'"),
        (["mesh.keep_whole=querry"], "no layer is named 'querry'"),
        (
            [TENSOR, "mesh.keep_whole=encoder.0.mixer"],
            "'encoder.0.mixer' must be split as 'encoder.0.uvqk' is",
        ),
        (["mesh.tensor=4", "tables.item.dim=5", "mesh.split_rows=encoder"], "has too few rows for 4 ranks"),
        (["mesh.chunks=2"], "set mesh.pipeline above 1"),
        ([PIPELINE, "mesh.chunks=30"], "can be cut into at most 36 segments"),
        ([PIPELINE, 'mesh.cuts=["encoder.1", "encoder.2"]'], "need 1 name"),
        (["mesh.pipeline=4", 'mesh.cuts=["encoder.2", "encoder.1", "query"]'], "does not come after"),
        (["cluster.network_gb_per_s=0"], "cluster.network_gb_per_s"),
        (["cluster.tflop=1"], "tflops"),
    ],
)
def test_a_bad_mesh_is_refused_with_its_cause(hstu, mesh, cause):
    assert cause in the_error(hstu.try_plan(4, *mesh, status=2))
