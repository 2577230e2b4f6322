"""What Shoal raises, beside `TypeError` for an argument of the wrong type."""

import re


class Error(RuntimeError):
    """A failure of the program or its surroundings, such as a full disk or a loss that is not finite."""


class InputError(Error, ValueError):
    """A bad argument, job, batch, file or checkpoint."""


class Stopped(SystemExit):
    """A run has saved and stopped, on SIGTERM or SIGUSR1. The exit status is 75."""

    def __init__(self) -> None:
        super().__init__(75)


_ALIKE = ("outputs", "out", "precision", "keep", "fix", "top", "columns", "items", "time", "label")
_KEYWORDS = {
    "--set ": "",
    "--resume": "resume=True",
    "--continue": "continue_run=True",
    "--device cuda": 'device="cuda"',
    "--leaf": "leaves",
    "--cache-rows": "cache_rows",
    "--keep-by": "keep_by",
} | {f"--{name}": name for name in _ALIKE}
_FLAG = re.compile(r"(?<![^\s(])(?:" + "|".join(_KEYWORDS) + ")")


def from_engine(is_bad_input: bool, message: bytes) -> Error:
    """The engine speaks of the command's flags."""
    text = _FLAG.sub(lambda flag: _KEYWORDS[flag[0]], message.decode(errors="backslashreplace"))
    return InputError(text) if is_bad_input else Error(text)
