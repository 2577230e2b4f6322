"""What the ranks along one axis of a mesh hold of a tensor."""

import enum
from dataclasses import dataclass
from typing import Any, TypeAlias

from shoal import _checking as check
from shoal._loading import native


class ReduceType(enum.IntEnum):
    """How the terms of a partial tensor make up its value. ANY and ALL are of values that are 0 or 1."""

    SUM = 0
    MAX = 1
    MIN = 2
    PRODUCT = 3
    AVG = 4
    ANY = 5
    ALL = 6


def checked_reduce_type(value: object, name: str) -> ReduceType:
    return ReduceType(check.integer(value, name, most=len(ReduceType) - 1))


@dataclass(frozen=True)
class Replicate:
    """The ranks hold the same values."""


@dataclass(frozen=True)
class Shard:
    """The ranks hold consecutive pieces of one dim."""

    dim: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", check.integer(self.dim, "dim"))


@dataclass(frozen=True)
class Partial:
    """The ranks hold terms that are yet to be reduced."""

    reduce_type: ReduceType = ReduceType.SUM

    def __post_init__(self) -> None:
        object.__setattr__(self, "reduce_type", checked_reduce_type(self.reduce_type, "reduce_type"))

    def __repr__(self) -> str:
        return f"Partial(reduce_type={self.reduce_type.name})"


Placement: TypeAlias = Replicate | Shard | Partial


def to_native(placement: object, name: str) -> Any:
    if isinstance(placement, Shard):
        return native.Placement.shard(placement.dim)
    if isinstance(placement, Partial):
        return native.Placement.partial(int(placement.reduce_type))
    if isinstance(placement, Replicate):
        return native.Placement.replicate()
    raise check.wrong_type(name, "Replicate, Shard or Partial", placement)


def from_native(placement: Any) -> Placement:
    if placement.is_shard:
        return Shard(placement.dim)
    return Partial(placement.reduce_type) if placement.is_partial else Replicate()
