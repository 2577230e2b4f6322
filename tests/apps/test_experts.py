"""Jobs with experts on several ranks, across restarts, and with mistakes."""

import json

import numpy as np
import pytest
from conftest import EXAMPLES, near, shoal, the_error, write_rows
from mesh_jobs import (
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

NAME = "movielens_hstu_moe"
TWO, FOUR = "mesh.expert=2", "mesh.expert=4"
EVERYTHING = [
    "layers.mixture.capacity_factor=1.1",
    "layers.mixture.bias_rate=0.01",
    "layers.mixture.shared_experts=1",
    "optimizer.clip_norm=0.5",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("experts"))


@pytest.fixture(scope="module")
def alone(tmp_path_factory, data):
    return runs_alone(tmp_path_factory, data)


def router_lines(run):
    return [
        {key: value for key, value in line.items() if key.startswith("layers.")}
        for line in run.lines("train")
    ]


@pytest.mark.parametrize(
    ("ranks", "mesh", "keys"),
    [
        (2, [TWO], []),
        (4, [FOUR], []),
        (3, [], EVERYTHING),
        (4, [TWO, SHARDED], EVERYTHING),
        (4, [TWO, TENSOR], EVERYTHING),
        (4, [TWO, PIPELINE, "mesh.cuts=upper"], EVERYTHING),
        (4, [TWO, SHARDED], ['optimizer={type = "rowwise_adagrad"}', "layers.mixture.top_k=1"]),
    ],
)
def test_spread_experts_train_as_on_one_rank_and_as_planned(tmp_path, data, alone, ranks, mesh, keys, device):
    run = ExampleRun(tmp_path, NAME, data)
    run.train(STEPS, *keys, *mesh, ranks=ranks, device=device)
    assert_same_run(run, alone(NAME, device, *keys))
    assert router_lines(run) == [near(line, rel=1e-4) for line in router_lines(alone(NAME, device, *keys))]
    assert_as_planned(run.usage(), run.plan(ranks, STEPS, *keys, *mesh, device=device), has_fixed_rows=False)


def test_ranks_and_experts_without_a_token_change_nothing(tmp_path, data, alone, device):
    keys = ["train.batch_size=1", "train.micro_batches=1", "data.max_history=2", "layers.mixture.top_k=1"]
    run = ExampleRun(tmp_path, NAME, data)
    run.train(STEPS, *keys, "eval.batch_size=64", FOUR, ranks=4, device=device)
    assert_same_run(run, alone(NAME, device, *keys, "eval.batch_size=64"))
    for line in run.lines("train"):
        loads = np.reshape([line[f"layers.mixture.load.{expert}"] for expert in range(8)], (4, 2))
        assert (loads.sum(1) == 0).sum() >= 2


def test_experts_go_on_under_any_mesh(tmp_path, data, alone, device):
    run = ExampleRun(tmp_path, NAME, data)
    layouts = [(4, [FOUR]), (None, []), (4, [TWO, TENSOR]), (4, [TWO, SHARDED]), (2, [TWO])]
    for steps, (ranks, mesh) in enumerate(layouts, 1):
        run.resume(f"train.steps={steps}", *EVERYTHING, *mesh, ranks=ranks, device=device)
    assert_same_run(run, alone(NAME, device, *EVERYTHING))
    with run.checkpoint() as file:
        assert file["dense/mixture.experts.down"].shape == (8, 128, 64)
        assert np.abs(file["dense/mixture.router.bias"][()]).max() > 0.015
    for ranks in (None, 2):
        scores = json.loads(shoal("eval", run.folder, "--device", device, ranks=ranks).stdout)
        assert scores == near(run.lines("test")[-1], rel=5e-3)


def test_a_resume_between_two_lines_gives_the_same_lines_and_bits(tmp_path, data, device):
    run = ExampleRun(tmp_path, NAME, data)
    keys = [
        *EVERYTHING,
        TWO,
        "train.steps=4",
        "train.log_every=4",
        "train.checkpoint_every=3",
        "train.precision=bf16",
    ]
    run.train(*keys, ranks=2, device=device)
    lines, state = run.lines("train"), saved(run)
    assert lines[0]["layers.mixture.dropped"] > 0
    latest = run.folder / "checkpoints" / "latest"
    latest.unlink()
    latest.symlink_to("step-3")
    (run.folder / "checkpoints" / "step-4").rename(run.folder / "lost")
    assert "resuming after step 3" in run.resume(*keys, ranks=2, device=device).stderr
    assert run.lines("train") == lines
    np.testing.assert_equal(saved(run), state)


def test_the_tuned_example_learns(new_run, device):
    run = new_run()
    run.train(
        "train.steps=12",
        "optimizer.warmup_steps=0",
        job=EXAMPLES / "movielens_hstu_tuned.toml",
        device=device,
    )
    assert run.losses()[-1] < 0.8 * run.losses()[0]


@pytest.mark.parametrize("balance", ["aux_weight=0.1", "bias_rate=0.01"])
def test_balancing_evens_the_load(tmp_path, data, balance, device):
    skews = []
    for folder, keys in (("free", []), ("balanced", [f"layers.mixture.{balance}"])):
        run = ExampleRun(tmp_path / folder, NAME, data)
        usual = ["train.steps=60", "train.log_every=20", "train.micro_batches=1", "train.precision=bf16"]
        run.train(
            *usual, "optimizer.learning_rate=0.005", "layers.mixture.aux_weight=0", *keys, device=device
        )
        skews.append(run.lines("train")[-1]["layers.mixture.load_skew"])
    assert skews[1] < 1.2 < skews[0]


@pytest.mark.parametrize(
    ("keys", "ranks", "words"),
    [
        (["top_k=9"], 1, "layers.mixture.top_k: 9 is more than the 8 experts"),
        (["top_k=3", "one_per_group=true"], 1, "top_k = 3 must divide the 8 experts"),
        (["groups=3", "kept_groups=1"], 1, "3 groups do not divide the 8 experts"),
        (["groups=4"], 1, "say in kept_groups"),
        (["groups=4", "kept_groups=5"], 1, "5 is more than groups = 4"),
        (["groups=8", "kept_groups=1"], 1, "hold 1 of the experts, which is fewer than top_k = 2"),
        (["groups=2", "kept_groups=1", "one_per_group=true"], 1, "leave groups out"),
        (["drop_order=probs"], 1, "nothing is dropped without a capacity_factor"),
        (["experts=1025"], 1, "1024"),
        (["mesh.expert=3"], 3, "mesh.expert = 3 does not divide the 8 experts"),
        ([TWO], 3, "mesh.expert x mesh.tensor is 1 x 2 x 1, which needs a multiple of 2 ranks"),
        ([TWO, "mesh.data=4"], 4, "is 1 x 4 x 2 x 1 = 8 ranks, but the job has 4"),
    ],
)
def test_a_mixture_that_cannot_be_is_refused(tmp_path, data, keys, ranks, words):
    run = ExampleRun(tmp_path / "run", NAME, data)
    keys = [key if key.startswith("mesh.") else f"layers.mixture.{key}" for key in keys]
    assert words in the_error(run.train(*keys, ranks=ranks if ranks > 1 else None, status=2))
    assert not run.folder.exists()


def test_experts_too_narrow_to_split_stay_whole(tmp_path, data):
    rank = ExampleRun(tmp_path, NAME, data).plan(2, TENSOR, "layers.mixture.hidden_dim=1")["ranks"][1]
    (node,) = (node for node in rank["graph"] if node["name"] == "mixture")
    assert [parameter["placement"] for parameter in node["parameters"]] == ["R"] * 3


def test_a_task_without_labels_adds_nothing_to_the_total_loss_and_is_planned(tmp_path):
    job = tmp_path / "job.toml"
    text = (
        (EXAMPLES / "several_tasks_mmoe.toml")
        .read_text()
        .replace('"five_stars", "weight"]', '"five_stars", "known"]')
    )
    job.write_text(text.replace("[data.columns]", '[data.columns]\nknown = { type = "weight" }'))
    rows = [(row % 7, row % 5, 1 + row % 5, 1, 0) for row in range(256)]
    file = write_rows(tmp_path / "rows.csv", rows, "user,item,rating,weight,known")
    keys = [
        f"data.train={file}",
        f"data.test={file}",
        "layers.loved.mean_over=labelled",
        "train.steps=2",
        "train.batch_size=32",
        "train.micro_batches=2",
    ]
    arguments = [job, "--device", "cpu", *(f"--set={key}" for key in keys)]
    line = json.loads(shoal("train", *arguments, "--out", tmp_path / "run", ranks=2).stdout)
    assert line["loved.log_loss"] is None
    assert line["total_loss"] == pytest.approx(line["liked.log_loss"] + line["stars.rmse"] ** 2 / 4, rel=1e-5)
    planned = json.loads(shoal("plan", *arguments, "--ranks", 2, "--json").stdout)["ranks"][0]
    used = json.loads((tmp_path / "run" / "usage.json").read_text())["ranks"][0]
    assert planned["bytes_per_step"]["data"] == used["bytes_per_step"]["data"]


def test_an_expert_axis_needs_experts(tmp_path, data):
    done = ExampleRun(tmp_path, "criteo_dcn", data).try_plan(2, TWO, status=2)
    assert "no experts to spread" in the_error(done)


def test_a_router_that_the_task_cannot_train_is_pointed_out(tmp_path, data):
    run = ExampleRun(tmp_path, NAME, data)
    for keys, is_constant in [
        (["top_k=1"], False),
        (["top_k=1", "renormalize=true"], True),
        (["top_k=8", "one_per_group=true"], True),
        (["top_k=8", "one_per_group=true", "gate=sigmoid"], False),
    ]:
        warnings = run.try_plan(1, *(f"layers.mixture.{key}" for key in keys)).stderr
        assert ("cannot train the router" in warnings) == is_constant


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        (
            "layers.liked_logit.inputs=mixed",
            "those of 'mixed' are 'mixed.liked', 'mixed.loved', 'mixed.stars'",
        ),
        ("layers.liked_logit.inputs=mixed.likes", "there is no output 'mixed.likes'"),
        ("layers.liked_logit.inputs=mixed.loved", "no layer reads 'mixed.liked'"),
        ("layers.liked_logit.inputs=match.liked", "no layer or column is named 'match.liked'"),
        ('layers.mixed.tasks=["liked", "liked"]', "'liked' is listed twice"),
        ('layers.mixed.tasks=["shared"]', "the name 'shared'"),
        ("layers.mixed.tasks=[]", "expected 1 to 64 names"),
        ("layers.mixed.task_experts=100", "at most 256 experts"),
    ],
)
def test_a_mistake_about_tasks_is_named(tmp_path, assignment, words):
    rows = write_rows(tmp_path / "rows.csv", [(1, 2, 5, 1)], "user,item,rating,weight")
    arguments = ["--out", tmp_path / "run", "--set", f"data.train={rows}", "--set", assignment]
    assert words in the_error(shoal("train", EXAMPLES / "several_tasks_ple.toml", *arguments, status=2))
