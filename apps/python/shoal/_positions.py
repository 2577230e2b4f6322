"""Adds to each token of a jagged batch a vector for its position, and perhaps one for its age."""

from functools import partial
from typing import Literal

from shoal import _checking as check
from shoal._arrays import Array, empty, lendable
from shoal._loading import native
from shoal._operands import lendable_if_given


class _Call:
    """The checked arguments of either pass. `tokens` is the input of one, or the gradient of the other."""

    def __init__(
        self,
        name: str,
        tokens: Array,
        offsets: Array,
        position_table: Array,
        alpha: float,
        num_targets: Array | None,
        interleave_targets: bool,
    ) -> None:
        tokens = lendable(tokens, name)
        self._make = partial(empty, tokens)
        self._native = native.PositionCall(
            tokens,
            name,
            lendable(offsets, "offsets"),
            lendable(position_table, "position_table"),
            lendable_if_given(num_targets, "num_targets"),
            check.flag(interleave_targets, "interleave_targets"),
            check.float32(alpha, "alpha"),
        )

    def use_times(
        self,
        timestamps: Array,
        time_table: Array,
        query_times: Array | None,
        contextual: int,
        buckets: str,
        increment: float,
    ) -> None:
        self._native.use_times(
            lendable(timestamps, "timestamps"),
            lendable(time_table, "time_table"),
            lendable_if_given(query_times, "query_times"),
            check.integer(contextual, "contextual"),
            check.choice(buckets, "buckets", ["sqrt", "log"]) == "log",
            check.float32(increment, "increment", positive=True),
        )

    def forward(self) -> Array:
        return self._native.forward(self._make)[0]

    def backward(self) -> tuple[Array, ...]:
        return tuple(self._native.backward(self._make))


def add_positions(
    x: Array,
    offsets: Array,
    position_table: Array,
    *,
    alpha: float = 1.0,
    num_targets: Array | None = None,
    interleave_targets: bool = False,
) -> Array:
    """`alpha * x` plus each token's row of the table, counted from its sequence's oldest token.

    A sequence's last `num_targets` tokens, or twice as many, share the row after its history.
    """
    return _Call("x", x, offsets, position_table, alpha, num_targets, interleave_targets).forward()


def add_positions_backward(
    gradient: Array,
    offsets: Array,
    position_table: Array,
    *,
    alpha: float = 1.0,
    num_targets: Array | None = None,
    interleave_targets: bool = False,
) -> tuple[Array, Array]:
    """The gradients of `x` and of the table, from that of the result of `add_positions`."""
    call = _Call("gradient", gradient, offsets, position_table, alpha, num_targets, interleave_targets)
    d_x, d_positions = call.backward()
    return d_x, d_positions


def add_timestamp_positions(
    x: Array,
    offsets: Array,
    position_table: Array,
    timestamps: Array,
    time_table: Array,
    *,
    alpha: float = 1.0,
    num_targets: Array | None = None,
    interleave_targets: bool = False,
    query_times: Array | None = None,
    contextual: int = 0,
    buckets: Literal["sqrt", "log"] = "sqrt",
    increment: float = 60.0,
) -> Array:
    """`alpha * x` plus a row for each token's position, counted from the newest, and one for its age.

    An age is the seconds until the sequence's query time, or else until its last token. Its row is the root
    or the logarithm of `age / increment`. The first `contextual` tokens keep their own positions.
    """
    call = _Call("x", x, offsets, position_table, alpha, num_targets, interleave_targets)
    call.use_times(timestamps, time_table, query_times, contextual, buckets, increment)
    return call.forward()


def add_timestamp_positions_backward(
    gradient: Array,
    offsets: Array,
    position_table: Array,
    timestamps: Array,
    time_table: Array,
    *,
    alpha: float = 1.0,
    num_targets: Array | None = None,
    interleave_targets: bool = False,
    query_times: Array | None = None,
    contextual: int = 0,
    buckets: Literal["sqrt", "log"] = "sqrt",
    increment: float = 60.0,
) -> tuple[Array, Array, Array]:
    """The gradients of `x` and of both tables, from that of the result of `add_timestamp_positions`."""
    call = _Call("gradient", gradient, offsets, position_table, alpha, num_targets, interleave_targets)
    call.use_times(timestamps, time_table, query_times, contextual, buckets, increment)
    d_x, d_positions, d_times = call.backward()
    return d_x, d_positions, d_times
