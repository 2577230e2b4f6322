"""Runs `shoal train` on a cluster. Needs only Python 3.9 and its standard library, here and on the hosts."""

import sys

OLDEST_PYTHON = (3, 9)

# Many clusters' default Python is older, and would fail in ways that say nothing.
if sys.version_info < OLDEST_PYTHON:
    sys.exit(f"error: this script needs Python 3.9 or newer, but {sys.executable} is older")
