"""The build that is under test, and a user's shell that knows nothing of it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHOAL_BUILD_DIR", CHECKOUT / "build")).resolve()
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
CMAKE = CACHE["CMAKE_COMMAND"]
MPIRUN = os.environ.get("MPIRUN", "mpirun")
VERSION = CACHE["CMAKE_PROJECT_VERSION"]
HAS_CUDA = "-DSHOAL_HAS_CUDA=1" in (BUILD / "compile_commands.json").read_text()


def is_ours(path):
    return any(Path(path).resolve().is_relative_to(folder) for folder in (CHECKOUT, BUILD))


def user_environment():
    """A site's modules may have set LD_LIBRARY_PATH, and its compiler and MPI then need that."""
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("SHOAL", "PYTHON"))
    }
    folders = variables.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
    if of_site := [folder for folder in folders if folder and not is_ours(folder)]:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(of_site)
    return variables


def run(*command, status=0, variables=None):
    done = subprocess.run(
        [str(word) for word in command],
        env=user_environment() | (variables or {}),
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def libraries_of(program):
    """The file that is loaded for each name."""
    return {name: Path(file) for name, file in re.findall(r"(\S+) => (/.*) \(", run("ldd", program).stdout)}


def build_project(source, folder, *arguments):
    run(CMAKE, "-S", source, "-B", folder, "-G", "Ninja", *arguments)
    run(CMAKE, "--build", folder, "--parallel", 2)


def without_highway(install, scratch):
    """The words before a command that hide libhwy from it alone, with an overlay in a private namespace."""
    library = libraries_of(install.prefix / "libexec" / "shoal").get("libhwy.so.1")
    if library is None or not library.resolve().is_relative_to("/usr/lib"):
        pytest.skip("Highway is not the system's")
    scratch.mkdir()
    script = """
        mount -t tmpfs tmpfs "$1" && mknod "$1/$3" c 0 0 &&
        mount -t overlay overlay -o "lowerdir=$1:$2" "$2" && shift 3 && exec "$@"
    """
    namespace = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    words = [*namespace, "sh", "-c", script, "sh", scratch, library.parent.resolve(), library.name]
    if not shutil.which("unshare") or run(*words, "true", status=None).returncode != 0:
        pytest.skip("this user cannot mount an overlay")
    return words
