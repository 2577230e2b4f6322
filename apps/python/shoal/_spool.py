"""Writes batches to Parquet, for the commands that read their data more than once."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from shoal._batches import Batch, as_table, each_batch
from shoal._errors import InputError
from shoal._job import PathName

Data: TypeAlias = PathName | Iterable[PathName] | Batch | Iterable[Batch]
"""Files, globs or folders; or rows in memory, in one batch or in several."""

_GROUP_ROWS = 1 << 16


def files_or_batches(data: Data | None) -> tuple[list[str], Iterator[Batch]]:
    """One of the two is empty."""
    if isinstance(data, str | os.PathLike):
        return [os.fsdecode(data)], iter(())
    members = each_batch(() if data is None else data)
    first = list(itertools.islice(members, 1))
    if not first or not isinstance(first[0], str | os.PathLike):
        return [], itertools.chain(first, members)
    names = [os.fsdecode(path) for path in itertools.chain(first, members)]
    # A folder's listing has no order of its own.
    return names if isinstance(data, Sequence) else sorted(names), iter(())


def write_parts(batches: Iterable[Batch], folder: Path) -> list[Path]:
    """Streams of Arrow, with a new one whenever the types change."""
    tables = (table for table in map(as_table, batches) if table.num_rows > 0)
    parts: list[Path] = []
    for schema, run in itertools.groupby(tables, lambda table: table.schema):
        folder.mkdir(parents=True, exist_ok=True)
        parts.append(folder / f"{len(parts)}.arrows")
        with pa.OSFile(str(parts[-1]), "w") as file, pa.ipc.new_stream(file, schema) as writer:
            for table in run:
                writer.write_table(table)
    return parts


def digest_of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _common_schema(parts: Sequence[Path]) -> Any:
    """Whole numbers give way to fractions, and nulls to anything."""
    schemas = []
    for part in parts:
        with pa.OSFile(str(part)) as file:
            schemas.append(pa.ipc.open_stream(file).schema)
        if sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise InputError(f"a batch has the columns {schemas[-1].names}, but the first {schemas[0].names}")
    return pa.unify_schemas(schemas, promote_options="permissive")


def _tables_in(parts: Sequence[Path], schema: Any) -> Iterator[Any]:
    for part in parts:
        with pa.OSFile(str(part)) as file:
            for batch in pa.ipc.open_stream(file):
                table = pa.table(batch)
                yield table if table.schema == schema else table.select(schema.names).cast(schema)


def join_parts(parts: Sequence[Path], path: Path) -> None:
    """Row groups do not depend on how the rows were cut, and so neither does their shuffling."""
    if not parts:
        raise InputError("the data have no rows")
    try:
        schema = _common_schema(parts)
        waiting = schema.empty_table()
        with pq.ParquetWriter(path, schema) as writer:
            for table in _tables_in(parts, schema):
                waiting = pa.concat_tables([waiting, table])
                if whole := waiting.num_rows - waiting.num_rows % _GROUP_ROWS:
                    writer.write_table(waiting.slice(0, whole).combine_chunks(), _GROUP_ROWS)
                    waiting = waiting.slice(whole)
            if waiting.num_rows > 0:
                writer.write_table(waiting.combine_chunks(), _GROUP_ROWS)
    except pa.ArrowException as error:
        raise InputError(f"the batches' types do not fit together in a Parquet file: {error}") from None
