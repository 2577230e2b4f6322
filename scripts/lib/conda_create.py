"""conda_create.py FOLDER CACHE PACKAGE...: installs from conda-forge where there is no conda client."""

import asyncio
import sys
from pathlib import Path

import rattler


async def create(folder: Path, cache: Path, packages: "list[str]") -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=folder, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
