"""The example of a layer outside the tree, built against an install and used as a plugin."""

import csv
import json
import random
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
from surroundings import HAS_CUDA, MPIRUN, VERSION, build_project, run, user_environment

STEPS = 24


@dataclass
class Project:
    command: Path
    source: Path
    build: Path
    clicks: Path

    @property
    def plugin(self):
        return self.build / "gate.so"

    def shoal(self, *arguments, ranks=None, plugin=True, **options):
        launcher = [MPIRUN, "-n", ranks] if ranks else []
        return run(*launcher, self.command, *arguments, *(["--plugin", self.plugin] * plugin), **options)

    def train_arguments(self, folder, *assignments, device="cpu"):
        usual = [f"data.train={self.clicks}", f"data.test={self.clicks}", "train.log_every=1"]
        usual += [f"train.steps={STEPS}", "train.precision=fp32"]
        sets = [word for assignment in [*usual, *assignments] for word in ("--set", assignment)]
        return ["train", self.source / "job.toml", "--out", folder, "--device", device, *sets]

    def plan_arguments(self):
        return ["plan", self.source / "job.toml", "--ranks", 2, "--set", f"data.train={self.clicks}"]


@pytest.fixture(scope="module")
def project(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own_layer")
    source = shutil.copytree(prefix.examples / "own_layer", folder / "source")
    build_project(source, folder / "build", f"-DCMAKE_PREFIX_PATH={prefix.prefix}")
    # A user likes the items of the same parity, which a sum of their vectors cannot tell.
    generator = random.Random(1)
    pairs = [(generator.randrange(10), generator.randrange(10)) for _ in range(1000)]
    lines = [f"{int(user % 2 == item % 2)},{user},{item}\n" for user, item in pairs]
    (folder / "clicks.csv").write_text("label,user,item\n" + "".join(lines))
    return Project(prefix.command, source, folder / "build", folder / "clicks.csv")


@pytest.fixture(scope="module")
def trained(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    project.shoal(*project.train_arguments(folder))
    return folder


@pytest.fixture(scope="module")
def exported(project, trained):
    project.shoal("export", trained, trained.parent / "model.h5", "--precision", "fp32")
    return trained.parent / "model.h5"


def lines_of(folder, split):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["split"] == split]


def losses_of(folder):
    return [line["loss"] for line in lines_of(folder, "train")]


def the_error(done):
    (message,) = [line for line in done.stderr.splitlines() if line.startswith("shoal: error:")]
    return message


def test_the_check_passes(project):
    report = run(project.build / "check_gate", project.plugin).stdout
    assert report.count("ok       gradients match finite differences") == 2
    assert "WRONG" not in report


def test_it_learns_what_only_the_gate_can_express(trained):
    assert lines_of(trained, "test")[-1]["auc"] > 0.95


@pytest.mark.parametrize(
    ("ranks", "mesh"),
    [
        (2, []),
        (3, []),
        (4, []),
        (4, ["mesh.tensor=2", "mesh.pipeline=2", "train.micro_batches=4"]),
    ],
)
def test_any_ranks_give_the_run_of_one(project, trained, tmp_path, ranks, mesh):
    project.shoal(*project.train_arguments(tmp_path / "run", *mesh), ranks=ranks)
    assert losses_of(tmp_path / "run") == pytest.approx(losses_of(trained), rel=1e-3)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.1)])
def test_a_gpu_gives_the_run_of_a_cpu(project, trained, tmp_path, precision, tolerance):
    arguments = project.train_arguments(tmp_path / "run", f"train.precision={precision}", device="cuda")
    done = project.shoal(*arguments, status=None)
    if "no GPU can be used" in done.stderr:
        pytest.skip(the_error(done))
    assert done.returncode == 0, done.stderr
    assert losses_of(tmp_path / "run") == pytest.approx(losses_of(trained), rel=tolerance, abs=tolerance / 10)


def test_it_resumes_on_other_ranks(project, trained, tmp_path):
    project.shoal(*project.train_arguments(tmp_path / "run", "train.steps=10"), ranks=2)
    project.shoal(*project.train_arguments(tmp_path / "run"), "--resume")
    assert losses_of(tmp_path / "run") == pytest.approx(losses_of(trained), rel=1e-3)


def test_it_saves_on_a_signal_though_the_plugin_comes_first(project, tmp_path):
    arguments = project.train_arguments(tmp_path / "run", "train.steps=1000000")
    words = [str(word) for word in (project.command, "--plugin", project.plugin, *arguments)]
    with subprocess.Popen(words, env=user_environment(), stderr=subprocess.DEVNULL) as training:
        while training.poll() is None and not (tmp_path / "run" / "metrics.jsonl").exists():
            time.sleep(0.01)
        training.send_signal(signal.SIGUSR1)
    assert training.returncode == 75


def test_a_model_predicts_by_the_formula(project, trained, exported):
    with h5py.File(trained / "checkpoints" / "latest" / "checkpoint.h5") as file:
        dense = {name: values[()] for name, values in file["dense"].items()}
        users, items = (
            dict(zip(table["ids"][()].tolist(), table["weights"][()], strict=True))
            for table in (file["tables/user"], file["tables/item"])
        )
    rows = list(csv.DictReader(project.clicks.read_text().splitlines()))
    context = np.array([users[int(row["user"])] for row in rows])
    x = np.array([items[int(row["item"])] for row in rows])
    gated = x * 2 / (1 + np.exp(-(context @ dense["gated.weight"] + dense["gated.bias"])))
    logits = gated @ dense["logit.weight"].reshape(-1) + dense["logit.bias"]

    lines = project.shoal("predict", exported, project.clicks, "--device", "cpu").stdout.splitlines()
    scores = [float(line.rpartition(",")[2]) for line in lines[1:]]
    assert scores == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-4)


def test_eval_and_plan_take_the_plugin(project, trained, exported):
    for saved in (trained, exported):
        metrics = json.loads(project.shoal("eval", saved, "--device", "cpu").stdout)
        assert metrics["log_loss"] == pytest.approx(lines_of(trained, "test")[-1]["log_loss"], rel=1e-4)
    assert "gated" in project.shoal(*project.plan_arguments()).stdout


def test_without_the_plugin_each_command_asks_for_it(project, trained, exported, tmp_path):
    for arguments in (
        project.train_arguments(tmp_path / "run"),
        [*project.train_arguments(shutil.copytree(trained, tmp_path / "copy", symlinks=True)), "--resume"],
        ["eval", trained],
        ["eval", exported],
        ["export", trained, tmp_path / "model.h5"],
        ["predict", exported, project.clicks],
        project.plan_arguments(),
        ["layers", "example.gate"],
    ):
        message = the_error(project.shoal(*arguments, plugin=False, status=2))
        assert "example.gate" in message
        assert "--plugin" in message


def test_it_is_listed_with_the_keys_that_it_reads(project):
    (gate,) = json.loads(project.shoal("layers", "example.gate", "--json").stdout)["layers"]
    assert (gate["builtin"], gate["inputs"], gate["parameters"]) == (False, "x, context", "`weight`, `bias`")
    facts = [(key["key"], key["types"], key["default"], key["min"], key["max"]) for key in gate["keys"]]
    assert facts == [("most", ["number"], 2, 1, 100), ("bias", ["boolean"], True, None, None)]


def test_it_may_be_named_anywhere_and_several_times(project, tmp_path):
    link = tmp_path / "link.so"
    link.symlink_to(project.plugin)
    variables = {"SHOAL_PLUGINS": f":{project.plugin}:{link}"}
    listing = ["layers", "example.gate"]
    project.shoal("--plugin", project.plugin, *listing, plugin=False)
    project.shoal(*listing, plugin=False, variables=variables)
    project.shoal(f"--plugin={link}", *listing, "--plugin", project.plugin, variables=variables)


def with_stamp(plugin, stamp):
    """As if it had been built against another Shoal."""
    own = f"{VERSION} {'with' if HAS_CUDA else 'without'} CUDA".encode()
    assert plugin.count(own) == 1
    return plugin.replace(own, stamp.encode()[: len(own)].ljust(len(own), b"\0"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda _: b"", "not a shared library"),
        (lambda _: b"[data]\n" * 100, "not a shared library"),
        (lambda plugin: plugin[: len(plugin) // 2], "cut short"),
        (lambda plugin: plugin.replace(b".shoal_plugin", b".other_plugin"), "not a plugin of Shoal"),
        (lambda plugin: with_stamp(plugin, "9.9.9 with CUDA"), "built against Shoal 9.9.9 with CUDA, but"),
        (
            lambda plugin: with_stamp(plugin, f"{VERSION} {'without' if HAS_CUDA else 'with'} CUDA"),
            "build it again",
        ),
        (lambda plugin: plugin.replace(b"libshoal.so", b"libshoxl.so"), "does not load: libshoxl.so"),
        (lambda plugin: plugin, 'the type "example.gate" is taken by plugin /'),
    ],
)
def test_a_file_that_does_not_fit_is_refused(project, tmp_path, spoil, words):
    other = tmp_path / "other.so"
    other.write_bytes(spoil(project.plugin.read_bytes()))
    done = project.shoal("--plugin", project.plugin, "layers", "--plugin", other, plugin=False, status=2)
    assert f"plugin {other}: " in the_error(done)
    assert words in the_error(done)


def test_a_missing_file_is_named_with_what_named_it(project, tmp_path):
    done = project.shoal("layers", variables={"SHOAL_PLUGINS": str(tmp_path / "none.so")}, status=2)
    assert the_error(done).endswith(f"SHOAL_PLUGINS: plugin {tmp_path}/none.so: there is no such file")


def test_one_rank_that_cannot_load_it_ends_all_with_one_error(project, tmp_path):
    words = ["-n", 1, project.command, *project.train_arguments(tmp_path / "run"), "--plugin"]
    done = run(MPIRUN, *words, project.plugin, ":", *words, tmp_path / "none.so", status=2)
    assert f"rank 1: plugin {tmp_path}/none.so: there is no such file" in the_error(done)
    assert not (tmp_path / "run").exists()
