"""`python -m shoal` is the `shoal` command. It also prints where the package keeps files for other tools."""

import sys

from _shoal_start import command, files

_FOLDERS = {"--cmake-dir": "lib/cmake/shoal", "--examples-dir": "share/shoal/examples"}


def _main() -> None:
    if len(sys.argv) != 2 or sys.argv[1] not in _FOLDERS:
        command.main()
    folder = files.prefix() / _FOLDERS[sys.argv[1]]
    if not folder.is_dir():
        sys.exit(f"shoal: error: there is no {folder}, since this package was not installed by pip")
    print(folder)


if __name__ == "__main__":
    _main()
