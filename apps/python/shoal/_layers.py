"""The types of layers, and the other keys of a job."""

import json
import os
from typing import Any

from shoal._job import PathName
from shoal._loading import native

native.load_plugins_of_environment()


def load_plugin(path: PathName) -> None:
    """Lets this process's jobs and models name the types of layers in a shared library."""
    native.load_plugin(os.fspath(path))


def layers() -> Any:
    """What `shoal layers --json` prints."""
    return json.loads(native.layers())


def keys() -> Any:
    """What `shoal keys --json` prints."""
    return json.loads(native.keys())
