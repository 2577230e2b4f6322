"""What pip installs beside the command."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import pip_builds
import pytest
from surroundings import BUILD, CACHE, CHECKOUT, HAS_CUDA, MPIRUN, VERSION, libraries_of, run, without_highway

each_way = pytest.mark.parametrize("install", ["wheel", "git"], indirect=True)


@each_way
def test_imports_on_two_ranks(install):
    script = "import os, shoal; os.write(1, f'{shoal.__version__} {shoal.rank()}/{shoal.size()}\\n'.encode())"
    lines = run(MPIRUN, "-n", 2, install.python, "-c", script).stdout.splitlines()
    assert sorted(lines) == [f"{VERSION} 0/2", f"{VERSION} 1/2"]


def test_the_module_is_the_command(wheel):
    assert VERSION in run(wheel.python, "-m", "shoal", "--version").stdout
    assert "shoal: error:" in run(wheel.python, "-m", "shoal", "--cmake-dir", "train", status=2).stderr


def test_the_module_prints_its_folders(wheel):
    def folder(flag):
        return Path(run(wheel.python, "-m", "shoal", flag).stdout.rstrip("\n"))

    assert (folder("--cmake-dir") / "shoalConfig.cmake").exists()
    jobs = {job.name for job in (CHECKOUT / "apps" / "examples").glob("*.toml")}
    assert {job.name for job in folder("--examples-dir").glob("*.toml")} == jobs


def test_the_wheel_is_typed_and_licensed_and_leaves_arrow_to_pyarrow(wheel_file):
    assert wheel_file.name.startswith(f"shoal-{VERSION}-cp311-abi3-linux_")
    with zipfile.ZipFile(wheel_file) as archive:
        assert "shoal/py.typed" in archive.namelist()
        assert [name for name in archive.namelist() if "libarrow" in name or name.endswith(".a")] == []
        metadata = f"shoal-{VERSION}.dist-info"
        assert b"License-Expression: Apache-2.0" in archive.read(f"{metadata}/METADATA")
        assert archive.read(f"{metadata}/licenses/LICENSE") == (CHECKOUT / "LICENSE").read_bytes()


def flags_by_object(folder):
    """Apart from precompiled headers and warnings, which change no code."""
    flags = {}
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        words = entry["command"].split()
        name = words[words.index("-o") + 1]
        if "cmake_pch" not in name:
            flags[name] = {word for word in words if re.match(r"-(?!W|include$|isystem$)[^/]*$", word)}
    return flags


def test_the_wheel_is_compiled_as_the_build_is(wheel_file):
    """So reusing the build's objects hides nothing."""
    if pip_builds.IS_COLD or CACHE["CMAKE_BUILD_TYPE"] != "Release":
        pytest.skip("the two have different settings")
    of_build = flags_by_object(BUILD)
    of_wheel = flags_by_object(wheel_file.parent)
    assert of_wheel.keys() == {name for name in of_build if not name.startswith("tests/")}
    for name, flags in of_wheel.items():
        assert flags == of_build[name], name


def test_import_names_a_missing_library_and_its_package(wheel, tmp_path):
    done = run(*without_highway(wheel, tmp_path / "overlay"), wheel.python, "-c", "import shoal", status=1)
    assert done.stderr.endswith(
        "ImportError: Shoal cannot find these libraries:\n"
        "  libhwy.so.1: Debian and Ubuntu have it in the package libhwy1\n"
    )


@pytest.fixture
def moved_pyarrow(wheel, scratch):
    """The folder that holds pyarrow, which is no longer beside the package."""
    folder = scratch / "elsewhere"
    folder.mkdir()
    (wheel.prefix.parent / "pyarrow").rename(folder / "pyarrow")
    yield folder
    (folder / "pyarrow").rename(wheel.prefix.parent / "pyarrow")
    folder.rmdir()


def test_finds_pyarrow_wherever_python_does_or_else_names_it(wheel, moved_pyarrow):
    done = run(wheel.command, "--version", status=1)
    assert "libparquet.so.2500: pip install 'pyarrow==25.*'" in done.stderr
    for command in ([wheel.command, "--version"], [wheel.python, "-c", "import shoal"]):
        run(*command, variables={"PYTHONPATH": str(moved_pyarrow)})


@pytest.mark.skipif(not HAS_CUDA, reason="this build needs no NCCL")
def test_import_prefers_the_nccl_that_pytorch_would_load(wheel, scratch):
    pinned = scratch / "site" / "nvidia" / "nccl" / "lib" / "libnccl.so.2"
    pinned.parent.mkdir(parents=True)
    shutil.copy(libraries_of(wheel.prefix / "libexec" / "shoal")["libnccl.so.2"], pinned)
    script = "import shoal; print(open('/proc/self/maps').read())"
    mapped = run(wheel.python, "-c", script, variables={"PYTHONPATH": str(scratch / "site")}).stdout.split()
    assert {word for word in mapped if "libnccl" in word} == {str(pinned)}


def test_the_library_leaves_openssl_working(wheel):
    """It is loaded as a server would load it, with no help from the package."""
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); import hashlib; hashlib.sha256().digest()"
    run(wheel.python, "-S", "-c", script, wheel.prefix / "lib" / "libshoal.so")


def test_needs_no_newer_openmp_than_pytorch_brings(wheel):
    """If PyTorch is imported first, its libgomp serves Shoal too, and may be as old as GCC 8."""
    symbols = run("readelf", "--dyn-syms", "--wide", *wheel.prefix.rglob("*.so")).stdout.split()
    versions = {symbol.rpartition("_")[2] for symbol in symbols if "@GOMP_" in symbol or "@OMP_" in symbol}
    assert max(versions) <= "4.5"
