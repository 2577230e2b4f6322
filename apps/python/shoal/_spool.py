"""Writes batches to Parquet, for the commands that read their data more than once."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from shoal._batches import Batch, as_table, each_batch
from shoal._errors import InputError
from shoal._job import PathName

Data: TypeAlias = PathName | Sequence[PathName] | Batch | Iterable[Batch]
"""Files, globs or folders; or rows in memory, in one batch or in several."""

_GROUP_ROWS = 1 << 16


def is_files(data: Data) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _like_first(table: Any, schema: Any, number: int) -> Any:
    if sorted(table.schema.names) != sorted(schema.names):
        raise InputError(f"batch {number} has the columns {table.schema.names}, but the first {schema.names}")
    try:
        return table.select(schema.names).cast(schema)
    except pa.ArrowException as error:
        raise InputError(f"batch {number} does not have the types of the first: {error}") from None


def write_parquet(batches: Batch | Iterable[Batch], path: Path) -> None:
    """Row groups do not depend on how the rows were cut into batches, and so neither does their shuffling."""
    tables = (table for table in map(as_table, each_batch(batches)) if table.num_rows > 0)
    waiting = next(tables, None)
    if waiting is None:
        raise InputError("the data have no rows")
    with pq.ParquetWriter(path, waiting.schema) as writer:
        for number, table in enumerate(tables, 2):
            waiting = pa.concat_tables([waiting, _like_first(table, waiting.schema, number)])
            if whole := waiting.num_rows - waiting.num_rows % _GROUP_ROWS:
                writer.write_table(waiting.slice(0, whole).combine_chunks(), _GROUP_ROWS)
                waiting = waiting.slice(whole)
        if waiting.num_rows > 0:
            writer.write_table(waiting.combine_chunks(), _GROUP_ROWS)


def keep_in(folder: Path, batches: Batch | Iterable[Batch]) -> tuple[Path, bool]:
    """Names the file by its contents, so that it replaces no other. Also returns whether it is new."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid.uuid4().hex}.draft"
    try:
        write_parquet(batches, draft)
        with draft.open("rb") as file:
            path = folder / f"{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}.parquet"
            os.fsync(file.fileno())
        is_new = not path.exists()
        if is_new:
            draft.rename(path)
        return path.resolve(), is_new
    finally:
        draft.unlink(missing_ok=True)
