"""What Shoal raises, beside `TypeError` for an argument of the wrong type."""


class Error(RuntimeError):
    """A failure of the program or its surroundings, such as a full disk or a loss that is not finite."""


class InputError(Error, ValueError):
    """A bad argument, job, batch, file or checkpoint."""


class Stopped(SystemExit):
    """A run has saved and stopped, on SIGTERM or SIGUSR1 or at another rank's wish. The exit status is 75."""

    def __init__(self) -> None:
        super().__init__(75)
