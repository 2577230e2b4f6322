"""How fast a run trained, apart from starting."""

from __future__ import annotations

import contextlib
import json
import statistics

from cluster.run_folder import RunFolder


def samples_per_second(folder: RunFolder) -> float | None:
    """The median over the intervals of timing.jsonl, which a save or an evaluation in a few cannot move."""
    rates = _rates_by_step(folder)
    warm_ups = {min((step for step in rates if step > start), default=None) for start in _starts(folder)}
    steady = [rate for step, rate in rates.items() if step not in warm_ups]
    return statistics.median(steady) if steady else None


def _rates_by_step(folder: RunFolder) -> dict[int, float]:
    path = folder.path / "timing.jsonl"
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    rates = {}
    for line in lines:
        # A kill may have cut a line short.
        with contextlib.suppress(ValueError, KeyError, TypeError):
            timing = json.loads(line)
            rates[int(timing["step"])] = float(timing["samples_per_second"])
    return rates


def _starts(folder: RunFolder) -> set[int]:
    starts = {0}
    for attempt in folder.attempts():
        with contextlib.suppress(OSError, ValueError, TypeError):
            starts.add(attempt.orders().from_step)
    return starts
