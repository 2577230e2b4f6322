"""Times pyarrow's CSV reader on a file like Criteo's: the peer of `shoal bench read-tsv`.

pyarrow only parses, into a table whose types it is given. Shoal also hashes the categories, transforms the
counts, shuffles and packs batches. Needs `pip install pyarrow`. Prints one line of JSON.
"""

import argparse
import json
import os
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from common import positive, summary, time_shoal

TYPES = [pa.int32()] * 14 + [pa.string()] * 26


def parse(path: Path, threads: int) -> int:
    names = [f"column{number}" for number in range(len(TYPES))]
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=names, use_threads=threads > 1),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(column_types=dict(zip(names, TYPES, strict=True))),
    )
    return int(table.num_rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Criteo's text, or that of scripts/make_click_log.py")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side gets")
    parser.add_argument("--shoal", metavar="PROGRAM", help="also time this shoal, and print the ratio")
    arguments = parser.parse_args()

    pa.set_cpu_count(arguments.threads)
    rows = parse(arguments.file, arguments.threads)
    times = []
    shoal_times = []
    for _ in range(arguments.rounds):
        for _ in range(3):
            start = time.perf_counter()
            parse(arguments.file, arguments.threads)
            times.append(1000 * (time.perf_counter() - start))
        if arguments.shoal:
            data = ["--data", str(arguments.file)]
            shoal_times.append(time_shoal(arguments.shoal, "read-tsv", "cpu", arguments.threads, *data))

    setting = {"name": "read-tsv", "device": "cpu", "threads": arguments.threads, "rows": rows}
    print(json.dumps(setting | summary(times, shoal_times)))


if __name__ == "__main__":
    main()
