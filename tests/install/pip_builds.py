"""Has pip build a copy of the checkout.

Compiling takes many minutes, so the objects come from the build that is under test, and the wheels that pip
needs from those that scripts/test has fetched. With SHOAL_TEST_COLD_INSTALL=1, pip gets no such help.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from surroundings import BUILD, CACHE, CHECKOUT, HAS_CUDA, run

IS_COLD = os.environ.get("SHOAL_TEST_COLD_INSTALL") == "1"
WHEELS = BUILD / "deps" / "wheels"
SOURCES = ["apps", "comm", "framework", "io", "layers", "optim", "scripts"]
ROOT_FILES = [".gitignore", "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"]
SHARED_SETTINGS = [
    "CMAKE_CXX_COMPILER",
    "CMAKE_CXX_FLAGS",
    "CMAKE_CUDA_COMPILER",
    "CMAKE_CUDA_FLAGS",
    "CMAKE_CUDA_ARCHITECTURES",
    "CMAKE_IGNORE_PREFIX_PATH",
    "SHOAL_WERROR",
    "cutlass_INCLUDE_DIR",
    "nccl_INCLUDE_DIR",
    "nccl_LIBRARY",
]


def skip_unless_possible():
    if not IS_COLD and not list(BUILD.glob("python/shoal/_native.*")):
        pytest.skip("this build has no Python package")
    if not IS_COLD and not (WHEELS / "requirements.txt").exists():
        pytest.skip(f"scripts/test has not fetched {WHEELS}")


def copy_checkout(folder):
    for name in SOURCES:
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ROOT_FILES:
        shutil.copy(CHECKOUT / name, folder)
    return folder


def commit_all(folder):
    if not shutil.which("git"):
        pytest.skip("there is no git")
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Copy the checkout")


def new_environment(folder):
    """Returns its Python."""
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin" / "python"


def pip(python, *arguments, defines=(), status=0):
    settings = {"SHOAL_FETCHED_LIBRARIES": CACHE.get("SHOAL_FETCHED_LIBRARIES", "")}
    variables = {"PIP_NO_CACHE_DIR": "1"}
    if not IS_COLD:
        launcher = Path(__file__).with_name("reuse_object")
        settings |= {name: CACHE[name] for name in SHARED_SETTINGS if name in CACHE}
        settings |= {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("CXX", "CUDA")}
        settings["SHOAL_CUDA"] = "AUTO" if HAS_CUDA else "OFF"
        same_arrow = (BUILD / "lib" / "shoal" / "libparquet.so.2500").exists()
        variables |= {"OBJECTS": str(BUILD), "SAME_ARROW": "1" if same_arrow else ""}
        variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}
    words = [f"-D{name}={value}" for name, value in settings.items()]
    variables["CMAKE_ARGS"] = shlex.join([*words, *defines])
    return run(python, "-m", "pip", *arguments, variables=variables, status=status)
