"""A model that is trained batch by batch."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shoal import _toml
from shoal._arrays import Array, squeezed
from shoal._batches import Batch, each_batch, lend
from shoal._job import Job, Overrides, PathName, as_job
from shoal._loading import native
from shoal._ranks import DeviceName, site_for, together
from shoal._tables import Holding, Table

_END = object()


def _in_step(call: str, batches: Batch | Iterable[Batch]) -> Iterator[Any]:
    """Lends each batch. A rank that has run out lends empty ones until all have."""
    with together(call):
        source = each_batch(batches)
    while True:
        with together(f"the next batch of {call}"):
            batch = next(source, _END)
            lent = lend(None if batch is _END else batch)
        if not native.most_of(int(batch is not _END)):
            return
        yield lent


class Model:
    """A job's model of rows, with its optimizers. The job needs no files.

    Under `mpirun`, every rank makes each call with rows of its own, or with None. Their rows, in the order of
    the ranks, are one batch, and the result is that of one rank with all of them.
    """

    def __init__(
        self, job: Job | PathName, *, sample: Batch | None = None, device: DeviceName = "auto"
    ) -> None:
        """`sample` gives standardised numbers their mean and deviation. Without one, the first batch does."""
        with together("Model"):
            options, lent = as_job(job)._options, lend(sample)
        self._open(device, options)
        self._native.measure(lent)

    @classmethod
    def load(
        cls, checkpoint: PathName, overrides: Overrides = None, *, device: DeviceName = "auto"
    ) -> "Model":
        """From a run's folder or one step of it, whoever saved it and on however many ranks."""
        with together(f"Model.load({checkpoint})"):
            path, assignments = os.fspath(checkpoint), _toml.assignments(overrides)
        model = cls.__new__(cls)
        model._open(device, path, assignments)
        return model

    def _open(self, device: DeviceName, *source: object) -> None:
        self._site = site_for(device)
        self._native = native.Model(self._site, *source)
        self._holding = Holding("model", self._native)
        self._tables = self._holding.tables()
        self._turn = threading.RLock()
        # For each step whose loss is still on the device, the list that is to get it.
        self._owed: list[list[float]] = []

    @property
    def device(self) -> str:
        """This rank's, such as "cpu" or "cuda:0"."""
        return str(self._site.name)

    @property
    def steps(self) -> int:
        """How many it has taken, with those before its checkpoint."""
        return int(self._native.steps())

    @property
    def loss_names(self) -> list[str]:
        """In the order of the columns of `predict`."""
        return list(self._native.outputs())

    @property
    def tables(self) -> Mapping[str, Table]:
        return self._tables

    def parameters(self) -> dict[str, Array]:
        """Copies of the dense parameters, whole, by their names in a checkpoint."""
        return self._holding.parameters()

    def step(self, batch: Batch | None) -> float:
        """Trains on one batch, and returns its loss. With no row on any rank, that is NaN and no step."""
        losses: list[float] = []
        with together(f"step of {self._holding.name}"):
            lent = lend(batch)
        self._train(lent, losses)
        self._collect_losses()
        return losses[0] if losses else float("nan")

    def fit(self, batches: Batch | Iterable[Batch]) -> list[float]:
        """Takes a step for each batch, and returns their losses. A GPU works while the next batch is made."""
        losses: list[float] = []
        for lent in _in_step(f"fit of {self._holding.name}", batches):
            self._train(lent, losses)
        self._collect_losses()
        return losses

    def _train(self, lent: Any, losses: list[float]) -> None:
        with self._turn:
            before = self.steps
            try:
                self._native.train(lent)
            finally:
                self._owed += [losses] * (self.steps - before)

    def _collect_losses(self) -> None:
        with self._turn:
            owed, self._owed = self._owed, []
            taken = self._native.take_losses()
            # An interruption may have left earlier losses behind.
            for losses, loss in zip(owed, taken[len(taken) - len(owed) :], strict=True):
                losses.append(loss)

    def evaluate(self, batches: Batch | Iterable[Batch]) -> dict[str, Any]:
        """The metrics over all ranks' rows, which are held in memory meanwhile."""
        return dict(
            json.loads(self._native.evaluate(list(_in_step(f"evaluate of {self._holding.name}", batches))))
        )

    def predict(self, batch: Batch | None) -> Array:
        """A score for each of this rank's rows, which need no label; with several losses, a column each."""
        with together(f"predict of {self._holding.name}"):
            lent = lend(batch)
        return squeezed(self._native.predict(lent))

    def save(self, folder: PathName) -> Path:
        """Adds a checkpoint to a run's folder, and returns that step's folder."""
        with together(f"save of {self._holding.name} in {folder}"):
            path = os.fspath(folder)
        return Path(self._native.save(path))
