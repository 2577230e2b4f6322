"""Shoal's sharded, filtered tables under a PyTorch model."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn, Self

import torch
from torch.utils.dlpack import to_dlpack

from shoal._checking import float32, integer
from shoal._errors import Error, InputError
from shoal._job import Job, PathName
from shoal._loading import native
from shoal._ranks import DeviceName, meet, site_for, size, together
from shoal._tables import Holding, Table
from shoal._torch_lookups import Lookup, join_lookups, padded
from shoal._torch_requests import Pooling, Request, read_features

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


def _is_in_backward() -> bool:
    return bool(getattr(torch._C, "_current_graph_task_id", lambda: -1)() != -1)


def _has_other_processes() -> bool:
    distributed = torch.distributed
    return bool(
        distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
    )


@contextmanager
def _after_lookups(lookups: Sequence[Lookup], current: Any) -> Iterator[None]:
    """The lookups' tensors belong to their streams, which reuse the memory as soon as it is let go."""
    others = {lookup.stream for lookup in lookups} - {current}
    for stream in others:
        current.wait_stream(stream)
    try:
        yield
    finally:
        for stream in others:
            stream.wait_stream(current)


def _used_by_any_rank(lookups: Sequence[Lookup]) -> list[list[bool]]:
    """For each lookup and feature, whether it has a gradient."""
    mine = "".join("0" if gradient is None else "1" for lookup in lookups for gradient in lookup.gradients)
    flags = iter("1" in of_ranks for of_ranks in zip(*native.texts_of_all(mine), strict=True))
    return [[next(flags) for _ in lookup.gradients] for lookup in lookups]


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
        with together(f"EmbeddingCollection({features!r}, {gradients!r})"):
            self._features = {str(name): Feature(*feature) for name, feature in features.items()}
            for name, feature in self._features.items():
                if feature.pooling not in (None, "sum", "mean"):
                    raise InputError(f'{name}: expected the pooling None, "sum" or "mean"')
            if gradients not in ("mean", "sum"):
                raise InputError(f'gradients: expected "mean" or "sum", found {gradients!r}')
            self._keys = Job(seed=seed, tables=tables, optimizer=optimizer)
        self._site = site_for(device)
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
        self._learns = True
        self._lookups: list[Lookup] = []
        self._holding = Holding("collection", self._open(""))
        self._tables = self._holding.tables()
        self._dims = [self._tables[feature.table].dim for feature in self._features.values()]
        self._saved_step = 0

    def _open(self, checkpoint: str) -> Any:
        features = [(name, table, pooling or "none") for name, (table, pooling) in self._features.items()]
        return native.Tables(self._site, self._keys._options, features, checkpoint)

    @property
    def _native(self) -> Any:
        return self._holding.native

    @property
    def _title(self) -> str:
        return f"{self._holding.name} ({', '.join(self._tables)})"

    @property
    def steps(self) -> int:
        """How many the tables have taken, with those before their checkpoint."""
        return int(self._native.steps())

    @property
    def tables(self) -> Mapping[str, Table]:
        return self._tables

    def _current_stream(self) -> Any:
        return None if self._stream is None else torch.cuda.current_stream(self.device)

    @contextmanager
    def _on_our_stream(self, theirs: Any) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        self._stream.wait_stream(theirs)
        try:
            yield
        finally:
            theirs.wait_stream(self._stream)

    def _require_room_to_learn(self) -> None:
        if len(self._lookups) >= _MOST_LOOKUPS:
            raise Error(f"{_MOST_LOOKUPS} lookups wait for their update; call step() after backward()")
        if _is_in_backward():
            raise Error(
                "a lookup cannot be recomputed, as it changes the table; do it outside the checkpoint"
            )
        if size() == 1 and _has_other_processes():
            raise Error(
                "PyTorch has several processes, and each would train its own tables; start them with mpirun"
            )

    def _lend(self, request: Request) -> Any:
        arrays = (request.ids, request.offsets, request.weights)
        ids, offsets, weights = (None if array is None else to_dlpack(array) for array in arrays)
        return native.Request(self._native, ids, request.counts, request.bags, offsets, weights)

    def forward(self, features: Any) -> dict[str, torch.Tensor]:
        """Takes a mapping from each feature's name to its ids, or a KeyedJaggedTensor.

        Ids are a tensor, or `(ids, offsets)`, or `(ids, offsets, weights)`; the offsets end with the number
        of ids. In training, and with gradients on, it counts the ids and admits them.
        """
        learns = self.training and self._learns and torch.is_grad_enabled()
        with together(f"a lookup {'in training ' * learns}in {self._title}"):
            if learns:
                self._require_room_to_learn()
            poolings = {name: feature.pooling for name, feature in self._features.items()}
            request = read_features(features, poolings, self.device)
            rooms = [
                torch.empty((*shape, padded(dim)), dtype=self._dtype, device=self.device)
                for shape, dim in zip(request.shapes, self._dims, strict=True)
            ]
            lent = self._lend(request)
        stream = self._current_stream()
        with self._on_our_stream(stream):
            number = self._native.look_up(lent, [to_dlpack(room) for room in rooms], learns)
        rows = [
            room if padded(dim) == dim else room[..., :dim].clone(memory_format=torch.contiguous_format)
            for room, dim in zip(rooms, self._dims, strict=True)
        ]
        if learns:
            self._lookups.append(Lookup(request, number, stream))
            rows = _KeepGradients.apply(self._anchor, self._lookups[-1], rows)
        return dict(zip(self._features, rows, strict=True))

    def step(self, *, scale: float = 1.0, rate_factor: float = 1.0, skip_nonfinite: bool = False) -> bool:
        """Updates the rows, once, with the gradients of all lookups since the last call, times `scale`.

        `rate_factor` multiplies this step's learning rate. Returns false if there has been no lookup, or if
        `skip_nonfinite` has dropped the gradients, which it does on all ranks if any has an overflow.
        """
        with together(
            f"step of {self._title} after {len(self._lookups)} lookups, {rate_factor, skip_nonfinite}"
        ):
            factor = float32(scale, "scale") / self._divisor
            if float32(rate_factor, "rate_factor") < 0:
                raise InputError(f"rate_factor: expected 0 or more, found {rate_factor}")
            for lookup in self._lookups:
                lookup.require_unchanged()
        lookups, self._lookups = self._lookups, []
        try:
            with _after_lookups(lookups, self._current_stream()):
                overflows = skip_nonfinite and native.most_of(any(one.overflows() for one in lookups))
                if lookups and not overflows:
                    self._update(lookups, factor, float(rate_factor))
                return bool(lookups and not overflows)
        finally:
            for lookup in lookups:
                lookup.close()

    def _update(self, lookups: Sequence[Lookup], factor: float, rate_factor: float) -> None:
        used = _used_by_any_rank(lookups)
        request, gradients = join_lookups(lookups, used, self._dims, self._dtype, factor)
        routed = lookups[0].number if request is lookups[0].request else 0
        lent = self._lend(request)
        with self._on_our_stream(self._current_stream()):
            self._native.update(lent, [to_dlpack(gradient) for gradient in gradients], routed, rate_factor)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients since the last step. A parent's `zero_grad` does not reach the tables."""
        for lookup in self._lookups:
            lookup.drop_gradients()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """With false, lookups change nothing. A parent's `requires_grad_` does not reach the tables."""
        self._learns = requires_grad
        return self

    def metrics(self) -> dict[str, float]:
        """Each table's size, and its admissions, evictions and traffic since the last call."""
        meet(f"metrics of {self._title}")
        return dict(self._native.take_metrics())

    def save(self, folder: PathName, *, keep: int | None = None) -> Path:
        """Adds a checkpoint with the optimizer's state to a folder, which keeps the last `keep`, or all."""
        with together(f"save of {self._title} in {folder}"):
            path, kept = os.fspath(folder), 0 if keep is None else integer(keep, "keep", 1)
        step_folder = Path(self._native.save(path, kept))
        self._note_saved()
        return step_folder

    def load(self, checkpoint: PathName) -> None:
        """Replaces the tables with those of their names in a checkpoint, from any number of ranks."""
        with together(f"load of {self._title} from {checkpoint}"):
            path = os.fspath(Path(checkpoint))
        self._holding.native = self._open(path)
        self._lookups = []
        self._note_saved()

    def _note_saved(self) -> None:
        self._saved_step, self._holding.has_been_written = self.steps, False

    def __getstate__(self) -> NoReturn:
        raise TypeError("Shoal's tables cannot be pickled or copied; use save() and load()")

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        if self.steps != self._saved_step or self._holding.has_been_written:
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

    def forward(
        self, ids: torch.Tensor, offsets: torch.Tensor | None = None, weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """A row for each id, or with pooling for each bag: a row of `ids`, or a run between two offsets."""
        return super().forward({self._name: (ids, offsets, weights)})[self._name]
