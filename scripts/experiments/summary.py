"""The figures of each point of a sweep, over its seeds."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from experiments.grid import Point, Trial

THROUGHPUT = "samples/s"
SPEED_UP = "speed-up"
EFFICIENCY = "efficiency"


@dataclass(frozen=True)
class Figure:
    mean: float
    deviation: float | None = None  # The sample standard deviation, of two runs or more.


@dataclass(frozen=True)
class Row:
    point: Point
    finished: int
    figures: dict[str, Figure]


def figures_of(result: Mapping[str, Any], throughput: float | None) -> dict[str, float]:
    """A `train` line also has the state of tables and routers, which is no result."""
    names = ["loss"] if result.get("split") == "train" else [name for name in result if name != "step"]
    figures = {name: float(result[name]) for name in names if isinstance(result.get(name), (int, float))}
    if throughput is not None:
        figures[THROUGHPUT] = throughput
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def summarize(trials: Sequence[Trial], finished: Mapping[Trial, Mapping[str, float]]) -> list[Row]:
    runs_of_points: dict[Point, list[Mapping[str, float]]] = {trial.point: [] for trial in trials}
    for trial, figures in finished.items():
        runs_of_points[trial.point].append(figures)

    rows = []
    for point, runs in runs_of_points.items():
        names = dict.fromkeys(name for run in runs for name in run)
        over_seeds = {name: _figure([run[name] for run in runs if name in run]) for name in names}
        rows.append(Row(point, len(runs), over_seeds))
    return rows


def add_scaling(rows: Sequence[Row]) -> None:
    """Against the fewest ranks with the same choices. In samples/s, strong and weak are one formula."""
    for row in rows:
        family = [other for other in rows if other.point.choices == row.point.choices]
        base = min(family, key=_ranks_of)
        if THROUGHPUT in row.figures and THROUGHPUT in base.figures:
            speed_up = row.figures[THROUGHPUT].mean / base.figures[THROUGHPUT].mean
            row.figures[SPEED_UP] = Figure(speed_up)
            row.figures[EFFICIENCY] = Figure(speed_up * _ranks_of(base) / _ranks_of(row))


def _ranks_of(row: Row) -> int:
    return row.point.ranks or 1


def _figure(values: Sequence[float]) -> Figure:
    return Figure(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)
