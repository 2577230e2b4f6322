"""Where the package's files are, and the libraries that it takes from other wheels."""

import importlib.util
import os
import sys
from pathlib import Path


def prefix() -> Path:
    """The package's folder, which also holds what `cmake --install` puts in a prefix."""
    package = importlib.util.find_spec("shoal")
    # An editable install has two: that of the sources, and that of what was built.
    folders = package.submodule_search_locations if package else None
    for folder in folders or []:
        if Path(folder, "lib", "libshoal.so").exists():
            return Path(folder)
    raise ImportError("found no built package `shoal`; install it with pip")


def program() -> Path:
    return prefix() / "bin" / "shoal"


def wheel_libraries() -> list[Path]:
    """Those that are installed, each where `import` would look first."""
    libraries = []
    for name in (prefix() / "wheel_libraries.txt").read_text().split():
        places = [Path(folder, name).absolute() for folder in sys.path]
        libraries += [place for place in places if place.exists()][:1]
    return libraries


def library_variables() -> dict[str, str]:
    """What the program needs in its environment. Unaided, it finds only the wheels beside the package."""
    site = prefix().parent
    folders = [str(library.parent) for library in wheel_libraries() if not library.is_relative_to(site)]
    search_path = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
    return {"LD_LIBRARY_PATH": search_path} if search_path else {}
