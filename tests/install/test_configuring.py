"""A build that lacks libraries."""

import pip_builds
from surroundings import CHECKOUT, CMAKE, run

LACKING = ["-DSHOAL_CUDA=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_HDF5=ON"]


def assert_names_packages(done):
    assert "fmt: Debian and Ubuntu have it in the package libfmt-dev\n" in done.stderr
    assert "HDF5: Debian and Ubuntu have it in the package libhdf5-dev." in done.stderr
    assert "libopenmpi-dev" not in done.stderr


def test_cmake_names_their_packages(tmp_path):
    assert_names_packages(run(CMAKE, "-S", CHECKOUT, "-B", tmp_path, "-G", "Ninja", *LACKING, status=1))


def test_pip_names_their_packages(wheel_python, tmp_path):
    source = pip_builds.copy_checkout(tmp_path)
    assert_names_packages(pip_builds.pip(wheel_python, "install", source, defines=LACKING, status=1))


def test_the_manual_lists_every_package_that_a_build_needs():
    lines = (CHECKOUT / "scripts" / "lib" / "libraries.txt").read_text().splitlines()
    packages = {line.split("|")[2].strip() for line in lines if not line.startswith("#")}
    listed = set((CHECKOUT / "docs" / "installing.md").read_text().split())
    assert packages - listed == {"", "libgtest-dev", "libgmock-dev"}
