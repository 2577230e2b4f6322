"""A plugin with two types, one of them for sequences, which use the rest of what is public."""

import csv
import json
from pathlib import Path

import pytest
from surroundings import MPIRUN, build_project, run

SOURCE = Path(__file__).with_name("extender")
HISTORY = [("3", "1700000000"), ("14", "1700000100"), ("15", "1700000200")]


@pytest.fixture(scope="module")
def build(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extender")
    build_project(SOURCE, folder, f"-DCMAKE_PREFIX_PATH={prefix.prefix}")
    return folder


@pytest.fixture(scope="module")
def variables(build):
    return {"SHOAL_PLUGINS": str(build / "public_names.so")}


@pytest.fixture
def train(prefix, events, variables):
    def losses_of_run(folder, ranks, *sets):
        arguments = ["train", SOURCE / "job.toml", "--out", folder, f"--set=data.train={events}", *sets]
        run(MPIRUN, "-n", ranks, prefix.command, *arguments, "--device", "cpu", variables=variables)
        lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if line["split"] == "train"]

    return losses_of_run


def test_both_types_pass_the_check(build):
    done = run(build / "check_types", build / "public_names.so", "test.running_sum", "test.softmax")
    assert done.stdout.count("ok       gradients match finite differences") == 3


def test_a_layer_on_sequences_gives_one_run_on_any_ranks(train, tmp_path):
    alone = train(tmp_path / "alone", 1)
    assert len(alone) == 6
    assert train(tmp_path / "three", 3, "--set=train.micro_batches=2") == pytest.approx(alone, rel=1e-3)


def test_a_layer_refuses_a_job_as_bad_input(prefix, events, variables):
    sets = [f"--set=data.train={events}", '--set=layers.summed.inputs=["items", "items"]']
    done = run(
        prefix.command, "plan", SOURCE / "job.toml", "--ranks", 1, *sets, variables=variables, status=2
    )
    assert "layers.summed: expected one input, got 2" in done.stderr


def test_a_server_takes_its_plugins_from_the_environment(prefix, build, variables, train, tmp_path):
    train(tmp_path / "run", 1)
    model = tmp_path / "model.h5"
    run(prefix.command, "export", tmp_path / "run", model, variables=variables)
    log = tmp_path / "history.csv"
    log.write_text("user,item,time\n" + "".join(f"7,{item},{time}\n" for item, time in HISTORY))
    done = run(prefix.command, "predict", model, log, "--top", 3, "--device", "cpu", variables=variables)
    items = [row["item"] for row in csv.DictReader(done.stdout.splitlines())]
    assert len(items) == 3

    request = [build / "retrieve", model, 7, *sum(HISTORY, ())]
    assert run(*request, variables=variables).stdout.split()[::2] == items
    refused = run(*request, status=None)
    assert refused.returncode != 0
    assert "SHOAL_PLUGINS" in refused.stderr
