"""A sweep's rows, for a terminal and as CSV."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

from experiments.summary import EFFICIENCY, SPEED_UP, THROUGHPUT, Figure, Row

RATIOS = (SPEED_UP, EFFICIENCY)
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def as_text(rows: Sequence[Row]) -> str:
    names = _figure_names(rows)
    lines = [[*_labels_of(rows[0]), *names]]
    for row in rows:
        lines.append([*_labels_of(row).values(), *(_show(name, row.figures.get(name)) for name in names)])

    widths = [max(map(len, column)) for column in zip(*lines)]
    padded = ["  ".join(cell.ljust(width) for cell, width in zip(line, widths)) for line in lines]
    return "".join(f"{line.rstrip()}\n" for line in padded)


def as_csv(rows: Sequence[Row]) -> str:
    names = _figure_names(rows)
    header = list(_labels_of(rows[0]))
    for name in names:
        header += [name] if name in RATIOS else [name, f"{name} sd"]

    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, header))
    for row in rows:
        cells: list[str | float | None] = [_inert(label) for label in _labels_of(row).values()]
        for name in names:
            figure = row.figures.get(name)
            cells.append(figure.mean if figure else None)
            if name not in RATIOS:
                cells.append(figure.deviation if figure else None)
        writer.writerow(cells)
    return text.getvalue()


def _labels_of(row: Row) -> dict[str, str]:
    labels = dict(row.point.choices)
    if row.point.ranks is not None:
        labels["ranks"] = str(row.point.ranks)
    labels["runs"] = str(row.finished)
    return labels


def _figure_names(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row.figures)
    speeds = [name for name in (THROUGHPUT, *RATIOS) if name in names]
    return [name for name in names if name not in speeds] + speeds


def _show(name: str, figure: Figure | None) -> str:
    if figure is None:
        return "-"
    style = {THROUGHPUT: ",.0f", SPEED_UP: ".2f", EFFICIENCY: ".0%"}.get(name, ".4f")
    mean = format(figure.mean, style)
    return mean if figure.deviation is None else f"{mean} ± {figure.deviation:{style}}"


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
