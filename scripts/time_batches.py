"""Times `shoal.Model` on batches from NumPy and from Arrow, with the model of `shoal bench dcn`.

The ids follow Zipf's law over 2^20 for each of 26 columns. Prints a line of JSON for each way to feed them.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import shoal

JOB = Path(__file__).resolve().parents[1] / "apps" / "examples" / "criteo_dcn_large.toml"
IDS = 2**20
ZIPF_EXPONENT = 1.05


def random_batches(count: int, rows: int) -> list[dict[str, Any]]:
    random = np.random.default_rng(1)
    shares = np.cumsum(np.arange(1, IDS + 1) ** -ZIPF_EXPONENT)
    return [
        {"label": random.random(rows) < 0.25}
        | {f"number{column}": random.exponential(9, rows).astype(np.float32) for column in range(13)}
        | {f"id{column}": np.searchsorted(shares, random.random(rows) * shares[-1]) for column in range(26)}
        for _ in range(count)
    ]


def median_milliseconds(work: Callable[[], object], steps: int) -> float:
    work()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start) / steps)
    return round(statistics.median(times), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    device = parser.parse_args().device
    steps, rows = (64, 8192) if device == "cuda" else (4, 1024)
    arrays = random_batches(steps, rows)
    tables = [pa.record_batch(batch) for batch in arrays]
    model = shoal.Model(JOB, device=device)
    ways: dict[str, Callable[[], object]] = {
        "fit on NumPy": lambda: model.fit(arrays),
        "fit on Arrow": lambda: model.fit(tables),
        "step on NumPy": lambda: [model.step(batch) for batch in arrays],
    }
    for name, work in ways.items():
        print(
            json.dumps({"name": name, "device": device, "rows": rows, "ms": median_milliseconds(work, steps)})
        )


if __name__ == "__main__":
    main()
