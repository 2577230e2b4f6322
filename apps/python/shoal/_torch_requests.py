"""Checks the tensors of a lookup, and lays them out as the tables take them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import torch

from shoal._errors import InputError

Pooling: TypeAlias = Literal["sum", "mean"] | None

_INTEGERS = (torch.int64, torch.int32)


class Part(NamedTuple):
    """One feature's. It has offsets if it pools."""

    ids: torch.Tensor
    offsets: torch.Tensor | None
    weights: torch.Tensor | None
    shape: tuple[int, ...]  # Of its rows.


class Request(NamedTuple):
    """Copies of all features' parts, back to back, so the caller may reuse its tensors."""

    ids: torch.Tensor
    offsets: torch.Tensor | None
    weights: torch.Tensor | None
    counts: list[int]
    bags: int
    shapes: list[tuple[int, ...]]
    pools: list[bool]

    def parts(self) -> list[Part]:
        ids = self.ids.split(self.counts)
        weights = [None] * len(ids) if self.weights is None else self.weights.split(self.counts)
        offsets = iter(() if self.offsets is None else self.offsets.split(self.bags + 1))
        return [
            Part(ids[feature], next(offsets) if pools else None, weights[feature], self.shapes[feature])
            for feature, pools in enumerate(self.pools)
        ]


def _check(tensor: object, name: str, types: Sequence[torch.dtype], device: torch.device) -> None:
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
        raise TypeError(f"{name}: expected a dense tensor, found {type(tensor).__name__}")
    if tensor.dtype not in types:
        raise TypeError(f"{name}: expected {' or '.join(map(str, types))}, found {tensor.dtype}")
    if tensor.device != device:
        raise InputError(f"{name}: expected a tensor on {device}, found one on {tensor.device}")


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    # With many features, even calls that do nothing keep a GPU waiting.
    return tensor if tensor.ndim == 1 else tensor.reshape(-1)


def _unpack(name: str, given: Any) -> tuple[Any, Any, Any]:
    if hasattr(given, "weights_or_none"):
        return given.values(), given.offsets(), given.weights_or_none()
    if not isinstance(given, tuple | list):
        return given, None, None
    if len(given) not in (2, 3):
        raise TypeError(f"{name}: expected a tensor of ids, (ids, offsets) or (ids, offsets, weights)")
    return given[0], given[1], given[2] if len(given) == 3 else None


def _read_part(name: str, given: Any, pooling: Pooling, device: torch.device) -> Part:
    ids, offsets, weights = _unpack(name, given)
    _check(ids, f"{name}: ids", _INTEGERS, device)
    if weights is not None:
        _check(weights, f"{name}: weights", [torch.float32], device)
        if pooling is None or weights.shape != ids.shape or weights.requires_grad:
            raise InputError(f"{name}: weights need pooling and the shape of the ids, and get no gradient")
        weights = _flat(weights)
    if pooling is None:
        return Part(_flat(ids), None, None, tuple(ids.shape))
    if offsets is None:
        if ids.ndim != 2:
            raise InputError(
                f"{name}: ids to pool need offsets, or the shape [bags, ids]; found {[*ids.shape]}"
            )
        offsets = torch.arange(len(ids) + 1, device=device) * ids.shape[1]
    else:
        _check(offsets, f"{name}: offsets", _INTEGERS, device)
        if ids.ndim != 1 or offsets.ndim != 1 or len(offsets) == 0:
            raise InputError(f"{name}: expected ids of the shape [ids], and offsets of the shape [bags + 1]")
    return Part(_flat(ids), offsets, weights, (len(offsets) - 1,))


def weights_of(parts: Sequence[Part]) -> torch.Tensor | None:
    if all(part.weights is None for part in parts):
        return None
    return torch.cat(
        [
            torch.ones_like(part.ids, dtype=torch.float32) if part.weights is None else part.weights
            for part in parts
        ]
    )


def request_of(parts: Sequence[Part]) -> Request:
    offsets = [part.offsets for part in parts if part.offsets is not None]
    return Request(
        torch.cat([part.ids for part in parts]).long(),
        torch.cat(offsets).long() if offsets else None,
        weights_of(parts),
        [part.ids.numel() for part in parts],
        len(offsets[0]) - 1 if offsets else 0,
        [part.shape for part in parts],
        [part.offsets is not None for part in parts],
    )


def read_features(features: Any, poolings: Mapping[str, Pooling], device: torch.device) -> Request:
    if not isinstance(features, Mapping) and hasattr(features, "to_dict"):
        features = features.to_dict()
    if not isinstance(features, Mapping):
        raise TypeError(f"expected a mapping from features to their ids, found {type(features).__name__}")
    if missing := [name for name in poolings if name not in features]:
        raise InputError(f"the lookup lacks the features {missing}")
    parts = {name: _read_part(name, features[name], pooling, device) for name, pooling in poolings.items()}
    bags = {name: part.shape[0] for name, part in parts.items() if part.offsets is not None}
    if len(set(bags.values())) > 1:
        raise InputError(f"features that pool must have as many bags, but have {bags}")
    return request_of(list(parts.values()))
