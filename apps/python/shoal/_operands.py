"""Arrays that an operation may go without."""

from shoal._arrays import Array, lendable


def lendable_if_given(array: Array | None, name: str) -> Array | None:
    return None if array is None else lendable(array, name)
