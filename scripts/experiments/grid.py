"""The runs of a sweep, and the names of their folders."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

LONGEST_NAME = 160


@dataclass(frozen=True)
class Axis:
    key: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Point:
    """A row of the table. It has a run for each seed."""

    choices: tuple[tuple[str, str], ...]  # A key and its value, for each axis.
    ranks: int | None


@dataclass(frozen=True)
class Trial:
    point: Point
    seed: int | None

    def overrides(self) -> list[str]:
        seed = [] if self.seed is None else [f"seed={self.seed}"]
        return [f"{key}={value}" for key, value in self.point.choices] + seed

    def name(self) -> str:
        """Depends on no other trial and no order of options, so that a grid can grow."""
        ranks = [] if self.point.ranks is None else [f"ranks={self.point.ranks}"]
        parts = sorted([*self.overrides(), *ranks]) or ["run"]
        readable = ",".join(re.sub(r"[^A-Za-z0-9_.=+-]+", "_", part) for part in parts)[:LONGEST_NAME]
        if readable.split(",") == parts:
            return readable
        digest = hashlib.sha256(ascii(parts).encode()).hexdigest()
        return f"{readable}~{digest[:10]}"


def parse_axis(text: str) -> Axis:
    key, equals, values = text.partition("=")
    if not key.strip() or not equals:
        raise ValueError(f"expected KEY=A,B,..., not {text!r}")
    axis = Axis(key.strip(), tuple(value.strip() for value in _split_outside_brackets(values)))
    if "" in axis.values:
        raise ValueError(f"{axis.key} has an empty value")
    if len(set(axis.values)) < len(axis.values):
        raise ValueError(f"{axis.key} has a value twice")
    return axis


def trials_of(axes: Sequence[Axis], ranks: Sequence[int], seeds: Sequence[int]) -> list[Trial]:
    """Seed after seed, so that a sweep that is cut short has a run in every row."""
    all_choices = itertools.product(*([(axis.key, value) for value in axis.values] for axis in axes))
    points = [Point(choices, count) for choices in all_choices for count in _or_none(ranks)]
    return [Trial(point, seed) for seed in _or_none(seeds) for point in points]


def _or_none(numbers: Sequence[int]) -> Sequence[int | None]:
    return numbers if numbers else [None]


def _split_outside_brackets(text: str) -> list[str]:
    """A comma within a TOML list, table or string belongs to its value."""
    values = [""]
    depth = 0
    quote = ""
    escaped = False
    for character in text:
        if quote:
            closes = character == quote and not escaped
            escaped = quote == '"' and character == "\\" and not escaped
            quote = "" if closes else quote
        elif character in "\"'" and (depth > 0 or not values[-1].strip()):
            quote = character
        elif character in "[{":
            depth += 1
        elif character in "]}":
            depth = max(depth - 1, 0)
        elif character == "," and depth == 0:
            values.append("")
            continue
        values[-1] += character
    if quote or depth > 0:
        raise ValueError(f"a bracket or a quote is not closed in {values[-1]!r}")
    return values
