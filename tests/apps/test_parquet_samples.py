"""Files from other writers read with the values that pyarrow gives. They are not in this repository."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from conftest import shoal

SAMPLES = Path(os.environ.get("SHOAL_SAMPLES", Path(__file__).resolve().parents[3] / "shared" / "data"))
ROWS = 1000


def same(text, value):
    if isinstance(value, bool):
        return text == str(value).lower()
    if isinstance(value, float):
        return value in (float(text), float(np.float32(text)))
    if isinstance(value, datetime):
        return datetime.fromisoformat(text).replace(tzinfo=timezone.utc) == value.replace(
            tzinfo=value.tzinfo or timezone.utc
        )
    return text == (value.decode() if isinstance(value, bytes) else str(value))


def present(cell):
    values = cell if isinstance(cell, list) else [cell]
    return [value for value in values if value not in (None, "", b"") and value == value]


def check_column(shown, stored):
    if pa.types.is_timestamp(stored.type):
        stored = pc.cast(stored, pa.timestamp("us", stored.type.tz), safe=False)
    for cell, expected in zip(shown["cells"], stored.to_pylist(), strict=True):
        pairs = zip(present(cell), present(expected), strict=True)
        assert all(same(text, value) for text, value in pairs), (shown["name"], cell, expected)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="there are no sample files; set SHOAL_SAMPLES")
@pytest.mark.parametrize("path", sorted(SAMPLES.rglob("*.parquet")), ids=lambda path: path.name)
def test_the_first_rows_are_those_of_pyarrow(path):
    report = json.loads(shoal("inspect", path, "--json", "--rows", ROWS).stdout)
    table = pq.read_table(path)[:ROWS]
    assert [column["name"] for column in report["columns"]] == table.column_names
    for shown, stored in zip(report["columns"], table.columns, strict=True):
        if not shown["stored_as"].startswith("list<list<"):
            check_column(shown, stored)
