"""The loss that balances a mixture's experts."""

from functools import partial
from typing import Any, NamedTuple

from shoal import _checking as check
from shoal._arrays import Array, empty, lendable
from shoal._loading import native
from shoal._operands import lendable_if_given


class AuxLoss(NamedTuple):
    """Arrays of float32. The first two have no dims."""

    loss: Array
    tokens: Array
    """The count of tokens that divides both the probabilities' sums and the assignments."""
    fractions: Array
    """Each expert's assignments over that count."""


def _call(
    probabilities: Array,
    assignments: Array,
    token_mask: Array | None,
    dispatch_token_mask: Array | None,
    experts: int | None,
    top_k: int,
    grouped: bool,
    min_tokens: float,
) -> Any:
    return native.AuxLossCall(
        probabilities,
        lendable(assignments, "assignments"),
        lendable_if_given(token_mask, "token_mask"),
        lendable_if_given(dispatch_token_mask, "dispatch_token_mask"),
        0 if experts is None else check.integer(experts, "experts", least=1),
        check.integer(top_k, "top_k", least=1),
        check.flag(grouped, "grouped"),
        check.float32(min_tokens, "min_tokens", positive=True),
    )


def aux_loss(
    probabilities: Array,
    assignments: Array,
    *,
    token_mask: Array | None = None,
    dispatch_token_mask: Array | None = None,
    experts: int | None = None,
    top_k: int = 1,
    grouped: bool = False,
    min_tokens: float = 1e-6,
) -> AuxLoss:
    """The balancing loss of gate `probabilities` [tokens, E] and counts of `assignments` [E] or [rows, E].

    The masks only set the count of tokens and a scale, so the caller zeroes the rows of padding.
    """
    lent = lendable(probabilities, "probabilities")
    call = _call(lent, assignments, token_mask, dispatch_token_mask, experts, top_k, grouped, min_tokens)
    return AuxLoss(*call.forward(partial(empty, lent)))


def aux_loss_backward(
    gradient: float | Array,
    probabilities: Array,
    assignments: Array,
    *,
    token_mask: Array | None = None,
    dispatch_token_mask: Array | None = None,
    experts: int | None = None,
    top_k: int = 1,
    grouped: bool = False,
    min_tokens: float = 1e-6,
) -> Array:
    """The gradient of `probabilities`, from that of the loss: a number, or an array without dims."""
    scalar: Any = gradient
    factor = check.float32(scalar.item() if getattr(scalar, "shape", None) == () else scalar, "gradient")
    lent = lendable(probabilities, "probabilities")
    call = _call(lent, assignments, token_mask, dispatch_token_mask, experts, top_k, grouped, min_tokens)
    return call.backward(factor, partial(empty, lent))[0]
