"""Installs Shoal in each of three ways, once for all tests, and removes what it was built from."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

pytest.register_assert_rewrite("pip_builds", "surroundings")

import pip_builds  # noqa: E402
from surroundings import BUILD, CHECKOUT, CMAKE, run  # noqa: E402

PLANTED_LOG = CHECKOUT / "scripts" / "lib" / "planted_log.py"


@dataclass
class Install:
    prefix: Path
    command: Path
    python: Path | None = None

    @property
    def examples(self):
        return self.prefix / "share" / "shoal" / "examples"


def install_of(python):
    (package,) = python.parents[1].glob("lib/python*/site-packages/shoal")
    return Install(package, python.with_name("shoal"), python)


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """Its contents take a gigabyte, which pytest would keep."""
    folder = tmp_path_factory.mktemp("installs")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def prefix(scratch):
    run(CMAKE, "--install", BUILD, "--prefix", scratch / "first")
    moved = (scratch / "first").rename(scratch / "moved prefix")
    return Install(moved, moved / "bin" / "shoal")


@pytest.fixture(scope="session")
def wheel_python(scratch):
    pip_builds.skip_unless_possible()
    return pip_builds.new_environment(scratch / "wheel")


@pytest.fixture(scope="session")
def wheel_file(scratch, wheel_python):
    source = pip_builds.copy_checkout(scratch / "source")
    pip_builds.pip(wheel_python, "wheel", "--no-deps", "--wheel-dir", scratch / "dist", source)
    shutil.copy(source / "build" / "wheel" / "compile_commands.json", scratch / "dist")
    shutil.rmtree(source)
    (file,) = (scratch / "dist").glob("*.whl")
    return file


@pytest.fixture(scope="session")
def wheel(wheel_python, wheel_file):
    pip_builds.pip(wheel_python, "install", "--no-compile", wheel_file)
    return install_of(wheel_python)


@pytest.fixture(scope="session")
def git(scratch):
    pip_builds.skip_unless_possible()
    repository = pip_builds.copy_checkout(scratch / "repository")
    pip_builds.commit_all(repository)
    python = pip_builds.new_environment(scratch / "git")
    pip_builds.pip(python, "install", "--no-compile", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    return install_of(python)


@pytest.fixture
def install(request):
    """The one whose name the test gives as its parameter."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def events(scratch):
    run(sys.executable, PLANTED_LOG, "write", scratch / "events.csv")
    return scratch / "events.csv"


def train_arguments(install, events, folder, *assignments):
    sets = [word for assignment in [f"data.train={events}", *assignments] for word in ("--set", assignment)]
    return ["train", install.examples / "movielens_hstu.toml", "--out", folder, *sets]


@pytest.fixture(scope="session")
def model(scratch, prefix, events):
    run(prefix.command, *train_arguments(prefix, events, scratch / "run", "train.steps=5"))
    run(prefix.command, "export", scratch / "run", scratch / "model.h5")
    return scratch / "model.h5"
