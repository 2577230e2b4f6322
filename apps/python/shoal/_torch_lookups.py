"""Lookups that wait for their update, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from shoal._errors import Error
from shoal._torch_requests import Part, Request, request_of, weights_of

_ALIGNMENT = 16


def padded(dim: int) -> int:
    return -(-dim // 8) * 8


class Lookup:
    def __init__(self, request: Request, number: int, stream: Any) -> None:
        self.request = request
        self.number = number
        self.stream = stream
        self._is_open = True
        self.drop_gradients()

    def drop_gradients(self) -> None:
        self.gradients: list[torch.Tensor | None] = [None] * len(self.request.counts)
        self._versions = [0] * len(self.gradients)

    def add_gradients(self, gradients: Sequence[torch.Tensor | None]) -> None:
        """They are not copied, which would take a third of a step."""
        if not self._is_open:
            raise Error("these rows were looked up before the last step(); call it after backward()")
        self.require_unchanged()
        for feature, gradient in enumerate(gradients):
            if gradient is not None:
                earlier = self.gradients[feature]
                total = gradient.detach() if gradient.requires_grad else gradient
                total = total if earlier is None else earlier + total
                self.gradients[feature], self._versions[feature] = total, total._version

    def require_unchanged(self) -> None:
        for gradient, version in zip(self.gradients, self._versions, strict=True):
            if gradient is not None and gradient._version != version:
                raise Error("a gradient of the rows has been changed in place between backward() and step()")

    def overflows(self) -> bool:
        return any(not gradient.isfinite().all() for gradient in self.gradients if gradient is not None)

    def close(self) -> None:
        self._is_open = False
        self.drop_gradients()

    def gradient(self, feature: int, dim: int, dtype: torch.dtype) -> torch.Tensor:
        """As a matrix, with zeros if this rank's loss has not used the feature."""
        gradient = self.gradients[feature]
        rows = math.prod(self.request.shapes[feature])
        if gradient is None:
            return torch.zeros((rows, dim), dtype=dtype, device=self.request.ids.device)
        return gradient if gradient.ndim == 2 else gradient.reshape(rows, dim)


def _emptied(part: Part) -> Part:
    """Features that pool keep their bags, since all must have as many."""
    if part.offsets is None:
        return Part(part.ids[:0], None, None, (0,))
    return Part(part.ids[:0], torch.zeros_like(part.offsets), None, part.shape)


def _joined(parts: Sequence[Part]) -> Part:
    offsets, ids_before = [], 0
    for number, part in enumerate(parts):
        if part.offsets is not None:
            offsets.append(part.offsets[min(number, 1) :] + ids_before)
        ids_before += part.ids.numel()
    rows = sum(math.prod(part.shape) for part in parts)
    ids = torch.cat([part.ids for part in parts])
    return Part(ids, torch.cat(offsets) if offsets else None, weights_of(parts), (rows,))


def _laid_out(pieces: list[torch.Tensor], factor: float) -> torch.Tensor:
    gradient = pieces[0] if len(pieces) == 1 else torch.cat(pieces)
    if factor != 1:
        gradient = gradient * factor
    if spare := padded(gradient.shape[1]) - gradient.shape[1]:
        gradient = torch.nn.functional.pad(gradient, (0, spare))
    gradient = gradient.contiguous()
    return gradient.clone() if gradient.data_ptr() % _ALIGNMENT else gradient


def join_lookups(
    lookups: Sequence[Lookup],
    used: Sequence[Sequence[bool]],
    dims: Sequence[int],
    dtype: torch.dtype,
    factor: float,
) -> tuple[Request, list[torch.Tensor]]:
    """One request with the lookups' `used` features, and each feature's gradient times `factor`."""
    if len(lookups) == 1 and all(used[0]):
        gradients = [[lookups[0].gradient(feature, dim, dtype)] for feature, dim in enumerate(dims)]
        return lookups[0].request, [_laid_out(pieces, factor) for pieces in gradients]
    parts: list[list[Part]] = [[] for _ in dims]
    gradients = [[] for _ in dims]
    for lookup, flags in zip(lookups, used, strict=True):
        for feature, part in enumerate(lookup.request.parts()):
            parts[feature].append(part if flags[feature] else _emptied(part))
            rows = math.prod(parts[feature][-1].shape)
            gradients[feature].append(lookup.gradient(feature, dims[feature], dtype)[:rows])
    return request_of([_joined(of_one) for of_one in parts]), [
        _laid_out(pieces, factor) for pieces in gradients
    ]
