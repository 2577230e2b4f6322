"""Arrays whose pieces lie on the ranks, and the calls that move them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from shoal import _checking as check
from shoal._arrays import Array, empty, lendable
from shoal._distribution import DistributedType, Distribution
from shoal._errors import InputError
from shoal._loading import native
from shoal._placements import Replicate
from shoal._process_mesh import ProcessMesh
from shoal._ranks import rank, size, together


def _within_job(distribution: object, name: str) -> Distribution:
    checked = check.instance(distribution, name, Distribution)
    highest = max(checked.process_mesh.process_ids)
    if highest >= size():
        raise InputError(f"{name}: its mesh has rank {highest}, but the job's ranks end at {size() - 1}")
    return checked


def _replicated(mesh: ProcessMesh, ndim: int) -> Distribution:
    return Distribution(mesh, [Replicate()] * mesh.ndim, ndim)


class DistributedArray:
    """This rank's piece of an array of a global `shape`. Making one sends nothing.

    The piece is of float32, or on a GPU of bfloat16. A rank outside the mesh holds an array of shape (0,),
    whose library, dtype and device any piece that it gets will have.
    """

    __slots__ = ("_is_on_gpu", "_local", "_type")

    def __init__(self, local: Array, shape: Sequence[int], distribution: Distribution) -> None:
        extents = _within_job(distribution, "distribution")._fitting(shape)
        self._local = lendable(local, "local")
        found, dtype, self._is_on_gpu = native.describe_piece(self._local, "local")
        wanted = distribution.local_shape(extents, rank()) if rank() in distribution.process_mesh else (0,)
        if tuple(found) != wanted:
            raise InputError(f"local: expected the shape {list(wanted)} on rank {rank()}, found {found}")
        self._type = DistributedType(extents, dtype, distribution)

    @property
    def local(self) -> Array:
        return self._local

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole array."""
        return self._type.shape

    @property
    def dtype(self) -> str:
        return self._type.dtype

    @property
    def distribution(self) -> Distribution:
        return self._type.distribution

    def __repr__(self) -> str:
        return f"DistributedArray({self._local!r}, {self.shape}, {self.distribution!r})"


def _carry_out(plan: Any, array: DistributedArray, name: str) -> DistributedArray:
    target = Distribution._of(plan.to)
    device = "cuda" if array._is_on_gpu else "cpu"
    what = f"{array.dtype}{list(array.shape)} on {device}"
    # The ranks must agree on the device before they open it.
    with together(f"a reshard of {what} from {{{array.distribution}}} to {{{target}}}"):
        pass
    site = native.site_of_ranks(device)
    with together("a reshard"):
        local = lendable(array.local, name)
        prepared = native.Reshard(site, plan, array.shape, local, name, partial(empty, local))
    return DistributedArray(prepared.run(), array.shape, target)


def _target_for(array: DistributedArray, distribution: object, name: str) -> Distribution:
    target = _within_job(distribution, name)
    if target.ndim != len(array.shape):
        raise InputError(f"{name}: expected one of {len(array.shape)} dims, found one of {target.ndim}")
    return target


def reshard(array: DistributedArray, distribution: Distribution) -> DistributedArray:
    """The same value in another distribution, on any mesh, in new memory. Every rank of the job calls it."""
    with together("reshard"):
        check.instance(array, "array", DistributedArray)
        target = _target_for(array, distribution, "distribution")
        plan = native.plan_reshard(array.distribution._native, target._native)
    return _carry_out(plan, array, "array")


def reshard_backward(gradient: DistributedArray, source: Distribution) -> DistributedArray:
    """From the gradient of a reshard's result, however it lies, to that of each piece of its `source`."""
    with together("reshard_backward"):
        check.instance(gradient, "gradient", DistributedArray)
        target = _target_for(gradient, source, "source")
        with check.naming("source"):
            plan = native.plan_reshard_backward(target._native, gradient.distribution._native)
    return _carry_out(plan, gradient, "gradient")


def distribute(array: Array, distribution: Distribution) -> DistributedArray:
    """Gives each rank its piece of an array that all have whole. Every rank of the job calls it."""
    with together("distribute"):
        whole = lendable(array, "array")
        target = _within_job(distribution, "distribution")
        shape, dtype, _ = native.describe_piece(whole, "array")
        target._fitting(shape, "array")
        local = whole if rank() in target.process_mesh else empty(whole, [0], dtype)
        copies = DistributedArray(local, shape, _replicated(target.process_mesh, target.ndim))
        plan = native.plan_reshard(copies.distribution._native, target._native)
    return _carry_out(plan, copies, "array")


def gather(array: DistributedArray) -> Array:
    """The whole array, on every rank of the job. Every rank calls it."""
    with together("gather"):
        ndim = len(check.instance(array, "array", DistributedArray).shape)
        everywhere = _replicated(ProcessMesh(range(size())), ndim)
        plan = native.plan_reshard(array.distribution._native, everywhere._native)
    return _carry_out(plan, array, "array").local
