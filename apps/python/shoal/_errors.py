"""What Shoal raises, beside `TypeError` for an argument of the wrong type."""


class Error(RuntimeError):
    """A failure of the program or its surroundings, such as a full disk or a loss that is not finite."""


class InputError(Error, ValueError):
    """A bad argument, job, batch, file or checkpoint."""
