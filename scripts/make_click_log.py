"""Writes a made-up click log shaped like Criteo's: a label, 13 counts and 26 categories, with gaps.

The label depends on some counts, some categories and a pair of those, so a model has something to learn.
Categories follow Zipf's law. The same arguments give the same files. Needs `pip install pyarrow numpy`.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

COUNTS = 13
CATEGORIES = 26
HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def scrambled(values: NDArray[np.uint32], salt: int) -> NDArray[np.uint32]:
    values = (values + np.uint32(salt << 24)) * np.uint32(0x9E3779B1)
    return (values ^ (values >> np.uint32(15))) * np.uint32(0x85EBCA6B)


def effect_of(values: NDArray[np.uint32]) -> NDArray[np.float64]:
    """Between -1 and 1, and fixed for each value."""
    return scrambled(values, 99) / 2.0**31 - 1


def as_hex(values: NDArray[np.uint32], gaps: NDArray[np.bool_]) -> pa.Array:
    digits = HEX_DIGITS[values[:, None] >> np.arange(28, -1, -4, dtype=np.uint32) & np.uint32(15)]
    return pa.array(digits.view("S8").ravel(), pa.binary(8), mask=gaps).cast(pa.binary()).cast(pa.string())


def make_rows(rows: int, random: np.random.Generator, hex_ids: bool) -> pa.Table:
    def zipf(bits: int) -> NDArray[np.uint32]:
        return np.exp2(random.random(rows, np.float32) * bits).astype(np.uint32)

    columns = {}
    logits = np.full(rows, -1.4)
    for number in range(1, COUNTS + 1):
        counts, gaps = zipf(2 + number) - np.uint32(1), random.random(rows, np.float32) < 0.1 * (number % 5)
        columns[f"I{number}"] = pa.array(counts.astype(np.int32), mask=gaps)
        if number <= 4:
            logits += (-1) ** number * 0.2 * np.log1p(np.where(gaps, 0, counts))
    effects = []
    for number in range(1, CATEGORIES + 1):
        ids = scrambled(zipf(4 + number * 5 % 21), number)
        gaps = random.random(rows, np.float32) < (0.4 if number % 4 == 0 else 0)
        columns[f"C{number}"] = as_hex(ids, gaps) if hex_ids else pa.array(ids.astype(np.int64), mask=gaps)
        if number <= 9:
            effects.append(np.where(gaps, 0, effect_of(ids)))
    logits += 0.5 * np.sum(effects, axis=0) + 2 * effects[0] * effects[4]
    labels = random.random(rows) < 1 / (1 + np.exp(-logits))
    return pa.table({"label": labels.astype(np.int32), **columns})


def write_file(
    path: Path, rows: int, seed: list[int], group_rows: int = 1 << 17, hex_ids: bool = True
) -> None:
    """As Parquet, or else as Criteo's own text: with tabs and no header."""
    random = np.random.default_rng(seed)
    schema = make_rows(1, random, hex_ids).schema
    if path.suffix == ".parquet":
        writer = pyarrow.parquet.ParquetWriter(path, schema)
    else:
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        writer = pyarrow.csv.CSVWriter(str(path), schema, write_options=options)
    with writer:
        for first in range(0, rows, group_rows):
            writer.write_table(make_rows(min(group_rows, rows - first), random, hex_ids))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="in all files together")
    parser.add_argument("--files", type=int, default=16, help="each is written by one thread")
    parser.add_argument("--format", choices=["parquet", "tsv"], default="parquet")
    parser.add_argument("--group-rows", type=int, default=1 << 17, help="rows in a Parquet row group")
    parser.add_argument("--integer-ids", action="store_true", help="in place of 8 hex digits")
    parser.add_argument("--seed", type=int, default=1, help="another gives other rows with the same rule")
    arguments = parser.parse_args()
    if not 1 <= arguments.files <= arguments.rows or arguments.group_rows < 1:
        parser.error("each file and each row group needs a row")

    def write(number: int) -> None:
        path = arguments.folder / f"part-{number:05}.{arguments.format}"
        rows = (arguments.rows + number) // arguments.files
        write_file(path, rows, [arguments.seed, number], arguments.group_rows, not arguments.integer_ids)

    arguments.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(arguments.files)))


if __name__ == "__main__":
    main()
