"""Requests to an exported model."""

import datetime
import os
from typing import Any, Literal

from shoal._arrays import Array, squeezed
from shoal._batches import Batch, as_table, lend
from shoal._checking import MOST_SIZE, choice, integer
from shoal._job import PathName
from shoal._loading import native

_MOST_THREADS = 1024
_TASKS = ("score", "rank", "retrieve", "encode")


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


def _cells(batch: Batch) -> dict[str, list[str]]:
    table = as_table(batch)
    return {name: [_cell(value) for value in table[name].to_pylist()] for name in table.schema.names}


def _history(events: Batch, user: object, time: int | None) -> Any:
    return native.History(
        _cell(user), _cells(events), None if time is None else integer(time, "time", -MOST_SIZE, MOST_SIZE)
    )


class Predictor:
    """Holds a model file for a server. It needs no `mpirun`, and any number of threads may call it.

    A history is a batch with the columns `item`, `time` and any of `inputs`, oldest first.
    """

    def __init__(
        self,
        model: PathName,
        *,
        device: Literal["cpu", "cuda"] = "cpu",
        threads_per_request: int = 1,
        cache_rows: int = 0,
    ) -> None:
        self._native = native.Predictor(
            os.fspath(model),
            choice(str(device), "device", ("cpu", "cuda")) == "cuda",
            integer(threads_per_request, "threads_per_request", 1, _MOST_THREADS),
            integer(cache_rows, "cache_rows", most=MOST_SIZE),
        )

    @property
    def task(self) -> str:
        """The method that this model answers: "score", "rank", "retrieve" or "encode"."""
        return _TASKS[int(self._native.task())]

    @property
    def inputs(self) -> list[str]:
        """The columns that rows need, or that events need beside `item` and `time`."""
        return list(self._native.inputs())

    @property
    def outputs(self) -> list[str]:
        """The names of the numbers that each row, candidate or history gets."""
        return list(self._native.outputs())

    def score(self, rows: Batch) -> Array:
        """A score for each row, or with several outputs a column for each."""
        return squeezed(self._native.score(lend(rows)))

    def rank(
        self, history: Batch, candidates: Batch, *, user: object = None, time: int | None = None
    ) -> Array:
        """The same for each candidate, which has an `item`. `time` is in seconds since 1970."""
        return squeezed(self._native.rank(_history(history, user, time), _cells(candidates)))

    def retrieve(
        self, history: Batch, count: int = 10, *, user: object = None, time: int | None = None
    ) -> list[tuple[str, float]]:
        """The best items first, each with its score."""
        items = self._native.retrieve(_history(history, user, time), integer(count, "count"))
        return [(item.decode(errors="surrogateescape"), score) for item, score in items]

    def encode(self, history: Batch, *, user: object = None, time: int | None = None) -> Array:
        """The history's vector."""
        return self._native.encode(_history(history, user, time))[0]
