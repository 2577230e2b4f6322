"""Writes a made-up log of (user, item, time) events, in no order at all, as Parquet or CSV.

Each user keeps to the items of one taste, whose popularity follows Zipf's law, so a model has something to
learn. The same arguments give the same files. Needs `pip install pyarrow numpy`.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

GROUP_ROWS = 1 << 17
YEAR_2024 = (1_704_067_200, 1_735_689_600)


def make_events(count: int, random: np.random.Generator, sizes: argparse.Namespace) -> pa.Table:
    # The square makes some users far busier than others.
    users = (random.random(count) ** 2 * sizes.users).astype(np.int64)
    popularity = (sizes.items / sizes.tastes + 1) ** random.random(count)
    items = (popularity.astype(np.int64) - 1) * sizes.tastes + users % sizes.tastes
    return pa.table({"user": users, "item": items, "timestamp": random.integers(*YEAR_2024, count)})


def write_file(number: int, arguments: argparse.Namespace) -> None:
    path = arguments.folder / f"part-{number:05}.{arguments.format}"
    events = (arguments.events + number) // arguments.files
    random = np.random.default_rng([arguments.seed, number])
    kind = pyarrow.parquet.ParquetWriter if arguments.format == "parquet" else pyarrow.csv.CSVWriter
    with kind(str(path), make_events(1, random, arguments).schema) as writer:
        for first in range(0, events, GROUP_ROWS):
            writer.write_table(make_events(min(GROUP_ROWS, events - first), random, arguments))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=100_000_000, help="in all files together")
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=16_000_000, help="at most; rare ones may not occur")
    parser.add_argument("--tastes", type=int, default=1000)
    parser.add_argument("--files", type=int, default=16, help="each is written by one thread")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if not 1 <= arguments.files <= arguments.events or not 1 <= arguments.tastes <= arguments.items:
        parser.error("each file needs an event, and each taste an item")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda number: write_file(number, arguments), range(arguments.files)))


if __name__ == "__main__":
    main()
