"""Shoal's sharded, filtered tables under a PyTorch model."""

import math
import operator
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch.utils.dlpack import to_dlpack

from shoal._errors import Error, InputError
from shoal._job import Job, PathName
from shoal._loading import native
from shoal._ranks import DeviceName, size, together
from shoal._tables import Table, tables_of
from shoal._torch_requests import Lookup, Pooling, Request, join_lookups, padded, read_features

__all__ = ["Embedding", "EmbeddingCollection", "Feature"]

_MOST_LOOKUPS = 1024


class Feature(NamedTuple):
    """A feature's table, and how its bags are pooled. Without pooling, each id gets its row."""

    table: str
    pooling: Pooling = None


class _KeepGradients(torch.autograd.Function):
    """Puts looked-up rows into the graph. Their gradients wait in the lookup for `step`."""

    @staticmethod
    def forward(context: Any, _anchor: torch.Tensor, lookup: Lookup, rows: list[torch.Tensor]) -> Any:
        context.lookup = lookup
        context.set_materialize_grads(False)
        return tuple(rows)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> Any:
        context.lookup.add_gradients(gradients)
        return None, None, None


class EmbeddingCollection(torch.nn.Module):
    """Several tables, whose features share each exchange and each kernel.

    `tables` and `optimizer` have the keys of a job's `[tables]` and `[optimizer]`. Under `mpirun`, every rank
    makes each call, with ids of its own or with none. Call `step` after `backward`.

    With `gradients="mean"` the ranks' gradients are averaged, as DistributedDataParallel does to dense ones.
    """

    def __init__(
        self,
        tables: Mapping[str, Mapping[str, Any]],
        features: Mapping[str, Feature],
        *,
        optimizer: Mapping[str, Any] | None = None,
        seed: int = 1,
        gradients: Literal["mean", "sum"] = "mean",
        dtype: torch.dtype = torch.float32,
        device: DeviceName = "auto",
    ) -> None:
        super().__init__()
        with together(f"EmbeddingCollection({features!r}, {gradients!r}, {device!r})"):
            self._features = {str(name): Feature(*feature) for name, feature in features.items()}
            for name, feature in self._features.items():
                if feature.pooling not in (None, "sum", "mean"):
                    raise InputError(f'{name}: expected the pooling None, "sum" or "mean"')
            if gradients not in ("mean", "sum"):
                raise InputError(f'gradients: expected "mean" or "sum", found {gradients!r}')
            self._keys = Job(seed=seed, tables=tables, optimizer=optimizer)
        self._site = native.site_of_ranks(device)
        self.device = torch.device(self._site.name)
        """Where this rank's ids must be, and where its rows come."""
        if dtype != torch.float32 and (dtype != torch.bfloat16 or self.device.type == "cpu"):
            raise TypeError(f"dtype: expected float32, or on a GPU bfloat16; found {dtype}")
        self._dtype = dtype
        self._divisor = size() if gradients == "mean" else 1
        self._stream = None
        if self.device.type == "cuda":
            self._stream = torch.cuda.ExternalStream(self._site.stream, self.device)
        self._anchor = torch.zeros((), device=self.device, requires_grad=True)
        self._start("")

    def _start(self, checkpoint: str) -> None:
        features = [(name, table, pooling or "none") for name, (table, pooling) in self._features.items()]
        self._native = native.Tables(self._site, self._keys._options, features, checkpoint)
        dims = self._native.dims()
        self._dims = [int(dims[feature.table]) for feature in self._features.values()]
        self._lookups: list[Lookup] = []
        self._saved_step = self.steps

    @property
    def steps(self) -> int:
        """How many the tables have taken, with those before their checkpoint."""
        return int(self._native.steps())

    @property
    def tables(self) -> Mapping[str, Table]:
        return tables_of(self._native)

    @contextmanager
    def _on_our_stream(self) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        theirs = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(theirs)
        try:
            yield
        finally:
            theirs.wait_stream(self._stream)

    def _lend(self, request: Request) -> Any:
        arrays = (request.ids, request.offsets, request.weights)
        ids, offsets, weights = (None if array is None else to_dlpack(array) for array in arrays)
        return native.Request(self._native, ids, request.counts, request.bags, offsets, weights)

    def forward(self, features: Any) -> dict[str, torch.Tensor]:
        """Takes a mapping from each feature's name to its ids, or a KeyedJaggedTensor.

        Ids are a tensor, or `(ids, offsets)`, or `(ids, offsets, weights)`; the offsets end with the number of
        ids. In training, and with gradients on, it counts the ids and admits them.
        """
        learns = self.training and torch.is_grad_enabled()
        with together("a lookup in training" if learns else "a lookup"):
            if learns and len(self._lookups) >= _MOST_LOOKUPS:
                raise Error(f"{_MOST_LOOKUPS} lookups wait for their update; call step() after backward()")
            poolings = {name: feature.pooling for name, feature in self._features.items()}
            request = read_features(features, poolings, self.device)
            rooms = [
                torch.empty((math.prod(shape), padded(dim)), dtype=self._dtype, device=self.device)
                for shape, dim in zip(request.shapes, self._dims, strict=True)
            ]
            lent = self._lend(request)
        with self._on_our_stream():
            self._native.look_up(lent, [to_dlpack(room) for room in rooms], learns)
        rows = [
            (room if padded(dim) == dim else room[:, :dim].contiguous()).view(*shape, dim).detach()
            for room, shape, dim in zip(rooms, request.shapes, self._dims, strict=True)
        ]
        if learns:
            self._lookups.append(Lookup(request))
            rows = _KeepGradients.apply(self._anchor, self._lookups[-1], rows)
        return dict(zip(self._features, rows, strict=True))

    def step(self, *, scale: float = 1.0) -> None:
        """Updates the rows, once, with the gradients of all lookups since the last call, times `scale`."""
        with together(f"step after {len(self._lookups)} lookups"):
            if not self._lookups:
                return
            factor = float(scale) / self._divisor
            request, gradients = join_lookups(self._lookups, self._dims, self._dtype, factor)
            lent = self._lend(request)
        lookups = self._take_lookups()
        with self._on_our_stream():
            self._native.update(lent, [to_dlpack(gradient) for gradient in gradients], len(lookups) == 1)

    def _take_lookups(self) -> Sequence[Lookup]:
        lookups, self._lookups = self._lookups, []
        for lookup in lookups:
            lookup.close()
        return lookups

    def skip_step(self) -> None:
        """Drops the gradients since the last step, such as after an overflow. The ids stay counted."""
        self._take_lookups()

    def metrics(self) -> dict[str, float]:
        """Each table's size, and its admissions, evictions and traffic since the last call."""
        with together("metrics of tables"):
            pass
        return dict(self._native.take_metrics())

    def save(self, folder: PathName, *, keep: int | None = None) -> Path:
        """Adds a checkpoint with the optimizer's state to a folder, which keeps the last `keep`, or all."""
        with together("save of tables"):
            path = os.fspath(folder)
            if keep is not None and operator.index(keep) < 1:
                raise InputError(f"keep: expected 1 or more, found {keep}")
        step_folder = Path(self._native.save(path, keep or 0))
        self._saved_step = self.steps
        return step_folder

    def load(self, checkpoint: PathName) -> None:
        """Replaces the tables with those of their names in a checkpoint, from any number of ranks."""
        with together("load of tables"):
            path = os.fspath(Path(checkpoint))
        self._start(path)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.steps != self._saved_step:
            where = prefix.rstrip(".") or type(self).__name__
            warnings.warn(f"{where}: Shoal's tables are not in a state_dict; call save() too", stacklevel=2)

    def extra_repr(self) -> str:
        return f"features={list(self._features)}, dims={self._dims}, device={self.device}"


class Embedding(EmbeddingCollection):
    """One table for any 64-bit ids. Further keywords are keys of a job's `[tables.NAME]`.

    The `name` and the `seed` decide the first values, so give each table a name of its own.
    """

    def __init__(
        self,
        name: str,
        dim: int,
        *,
        pooling: Pooling = None,
        optimizer: Mapping[str, Any] | None = None,
        seed: int = 1,
        gradients: Literal["mean", "sum"] = "mean",
        dtype: torch.dtype = torch.float32,
        device: DeviceName = "auto",
        **keys: Any,
    ) -> None:
        super().__init__(
            {name: {"dim": dim, **keys}},
            {name: Feature(name, pooling)},
            optimizer=optimizer,
            seed=seed,
            gradients=gradients,
            dtype=dtype,
            device=device,
        )
        self._name = name

    @property
    def table(self) -> Table:
        return self.tables[self._name]

    def forward(  # type: ignore[override]
        self, ids: torch.Tensor, offsets: torch.Tensor | None = None, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """A row for each id, or with pooling for each bag: a row of `ids`, or a run between two offsets."""
        return super().forward({self._name: (ids, offsets, weights)})[self._name]
