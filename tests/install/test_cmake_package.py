"""Other projects, which call find_package(shoal)."""

import csv
import shutil
from pathlib import Path

import pytest
from surroundings import CMAKE, HAS_CUDA, build_project, run

HISTORY = [("3", "1700000000"), ("14", "1700000100"), ("15", "1700000200")]


@pytest.mark.parametrize("install", ["prefix", "wheel"], indirect=True)
def test_a_server_scores_as_the_command_does_and_needs_no_nvcc(install, model, tmp_path):
    source = shutil.copytree(Path(__file__).with_name("consumer"), tmp_path / "source")
    no_nvcc = "-DCMAKE_CUDA_COMPILER=/no/nvcc"
    build_project(source, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={install.prefix}", no_nvcc)

    log = tmp_path / "history.csv"
    log.write_text("user,item,time\n" + "".join(f"7,{item},{time}\n" for item, time in HISTORY))
    rows = list(csv.DictReader(run(install.command, "predict", model, log, "--top", 3).stdout.splitlines()))
    assert len(rows) == 3
    for program in ("retrieve", "retrieve_with_everything"):
        words = run(tmp_path / "build" / program, model, 7, *sum(HISTORY, ())).stdout.split()
        assert words[::2] == [row["item"] for row in rows]
        assert list(map(float, words[1::2])) == pytest.approx([float(row["score"]) for row in rows], abs=1e-2)


def test_a_plugin_builds_against_what_pip_installed(wheel, tmp_path):
    source = shutil.copytree(wheel.examples / "own_layer", tmp_path / "source")
    build = tmp_path / "build"
    package = run(wheel.python, "-m", "shoal", "--cmake-dir").stdout.rstrip("\n")
    build_project(source, build, f"-Dshoal_DIR={package}")
    plugin = build / "gate.so"
    assert (".nv_fatbin" in run("readelf", "--sections", "--wide", plugin).stdout) == HAS_CUDA
    run(build / "check_gate", plugin)
    assert "example.gate" in run(wheel.command, "layers", "--plugin", plugin).stdout
    rows = {"label": [0, 1], "user": [1, 2], "item": [3, 4]}
    step = f"print(shoal.Model({str(source / 'job.toml')!r}, device='cpu').step({rows}))"
    assert "plugin" in run(wheel.python, "-c", f"import shoal; {step}", status=1).stderr
    by_call = run(wheel.python, "-c", f"import shoal; shoal.load_plugin({str(plugin)!r}); {step}")
    by_variable = run(wheel.python, "-c", f"import shoal; {step}", variables={"SHOAL_PLUGINS": str(plugin)})
    assert float(by_call.stdout) == float(by_variable.stdout) > 0


def test_a_later_version_is_not_found(prefix, tmp_path):
    project = "cmake_minimum_required(VERSION 3.25)\nproject(later NONE)\nfind_package(shoal 99 REQUIRED)\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    done = run(
        CMAKE, "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix.prefix}", status=1
    )
    assert "considered but not accepted" in done.stderr
