"""A model that is trained batch by batch."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shoal import _toml
from shoal._arrays import Array
from shoal._batches import Batch, each_batch, lend
from shoal._job import Job, Overrides, PathName, as_job
from shoal._loading import native
from shoal._ranks import DeviceName, together
from shoal._tables import Table, parameters_of, tables_of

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

    def __init__(self, job: Job | PathName, *, device: DeviceName = "auto") -> None:
        with together(f"Model(device={device!r})"):
            options = as_job(job)._options
        self._site = native.site_of_ranks(device)
        self._native = native.Model(self._site, options)

    @classmethod
    def load(
        cls, checkpoint: PathName, overrides: Overrides = None, *, device: DeviceName = "auto"
    ) -> "Model":
        """From a run's folder or one step of it, whoever saved it and on however many ranks."""
        with together(f"Model.load(device={device!r})"):
            path, assignments = os.fspath(checkpoint), _toml.assignments(overrides)
        model = cls.__new__(cls)
        model._site = native.site_of_ranks(device)
        model._native = native.Model(model._site, path, assignments)
        return model

    @property
    def device(self) -> str:
        """This rank's, such as "cpu" or "cuda:0"."""
        return str(self._site.name)

    @property
    def steps(self) -> int:
        """How many it has taken, with those before its checkpoint."""
        return int(self._native.steps())

    @property
    def outputs(self) -> list[str]:
        """The losses' names, in the order of the columns of `predict`."""
        return list(self._native.outputs())

    @property
    def tables(self) -> Mapping[str, Table]:
        return tables_of(self._native)

    def parameters(self) -> dict[str, Array]:
        """Copies of the dense parameters, whole, by their names in a checkpoint."""
        return parameters_of(self._native)

    def step(self, batch: Batch | None) -> float:
        """Trains on one batch, and returns its loss. With no row on any rank, that is NaN and no step."""
        with together("Model.step"):
            lent = lend(batch)
        before = self.steps
        self._native.train(lent)
        losses = self._native.take_losses()
        return float(losses[-1]) if self.steps > before else float("nan")

    def fit(self, batches: Batch | Iterable[Batch]) -> list[float]:
        """Takes a step for each batch, and returns their losses. A GPU works while the next batch is made."""
        before = self.steps
        for lent in _in_step("Model.fit", batches):
            self._native.train(lent)
        losses = list(self._native.take_losses())
        return losses[len(losses) - (self.steps - before) :]

    def evaluate(self, batches: Batch | Iterable[Batch]) -> dict[str, Any]:
        """The metrics over all ranks' rows, which are held in memory meanwhile."""
        return dict(json.loads(self._native.evaluate(list(_in_step("Model.evaluate", batches)))))

    def predict(self, batch: Batch | None) -> Array:
        """A score for each of this rank's rows, which need no label; with several losses, a column for each."""
        with together("Model.predict"):
            lent = lend(batch)
        scores = self._native.predict(lent)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def save(self, folder: PathName) -> Path:
        """Adds a checkpoint to a run's folder, and returns that step's folder."""
        with together("Model.save"):
            path = os.fspath(folder)
        return Path(self._native.save(path))
