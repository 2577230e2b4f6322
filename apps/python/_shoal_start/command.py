"""The `shoal` command that pip installs."""

import os
import signal
import sys
from typing import NoReturn

from _shoal_start import files


def main() -> NoReturn:
    """Replaces this process with the program, which so gets the signals and gives the exit status."""
    # Python ignores these, and a program that it starts would too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(files.program(), ["shoal", *sys.argv[1:]], os.environ | files.library_variables())
