"""Prints, as a requirements file, what a pyproject.toml needs for its build and at run time."""

import sys
import tomllib
from pathlib import Path


def main() -> None:
    project = tomllib.loads(Path(sys.argv[1]).read_text())
    print(f"# for {sys.implementation.cache_tag}")
    print(*project["build-system"]["requires"], *project["project"]["dependencies"], sep="\n")


if __name__ == "__main__":
    main()
