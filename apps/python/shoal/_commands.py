"""The commands that take a finished run."""

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow.parquet as pq

from shoal import _toml
from shoal._checking import MOST_SIZE, choice, integer
from shoal._errors import InputError
from shoal._job import Overrides, PathName, path_names
from shoal._loading import native
from shoal._ranks import DeviceName, meet, rank, site_for, together
from shoal._spool import Data, files_or_batches, join_parts, write_parts


def _texts(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _by_name(value: object) -> list[str]:
    """VALUE or NAME=VALUE, as the command's flags take them."""
    if isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    return [] if value is None else [str(value)]


def evaluate(saved: PathName, overrides: Overrides = None, *, device: DeviceName = "auto") -> dict[str, Any]:
    """The test metrics of a checkpoint or an exported model, on every rank."""
    with together(f"evaluate({saved})"):
        path, assignments = os.fspath(saved), _toml.assignments(overrides)
    return dict(json.loads(native.evaluate(site_for(device), path, assignments)))


def export(
    checkpoint: PathName,
    model: PathName,
    overrides: Overrides = None,
    *,
    precision: str | Mapping[str, str] | None = None,
    keep: float | Mapping[str, float] | None = None,
    keep_by: Literal["count", "norm"] = "count",
    outputs: str | Sequence[str] = (),
    leaves: str | Sequence[str] = (),
    fix: Mapping[str, object] | None = None,
) -> dict[str, Any]:
    """Makes one model file of a checkpoint, and returns its summary. A mapping has a value for each table."""
    with together(f"export({checkpoint}, {model})"):
        paths = (os.fspath(checkpoint), os.fspath(model))
        tables = (
            _by_name(precision),
            _by_name(keep),
            choice(keep_by, "keep_by", ("count", "norm")) == "norm",
        )
        graph = (_texts(outputs), _texts(leaves), _by_name(fix))
        assignments = _toml.assignments(overrides)
    return dict(json.loads(native.export(*paths, assignments, *tables, *graph)))


def _files_of(data: Data | None, folder: Path) -> tuple[list[str], bool]:
    """And whether they hold rows from memory."""
    files, batches = files_or_batches(data)
    if files or data is None:
        return files, False
    join_parts(write_parts(batches, folder), folder / "rows.parquet")
    return [str(folder / "rows.parquet")], True


def _require_own_file(out: PathName | None) -> None:
    names = [name for name in native.texts_of_all("" if out is None else ascii(Path(out).absolute())) if name]
    if len(set(names)) < len(names):
        raise InputError("out: each rank writes the results of its own rows, and so needs a file of its own")


def predict(
    model: PathName,
    data: Data,
    overrides: Overrides = None,
    *,
    top: int | None = None,
    columns: str | Sequence[str] = (),
    items: Data | None = None,
    time: object = None,
    out: PathName | None = None,
    cache_rows: int = 0,
    device: DeviceName = "auto",
) -> Any:
    """Does what `shoal predict` does. Returns a table of Arrow, unless the results go to the file `out`.

    The ranks divide files among them, and all but the first get None. With rows in memory, each rank gets the
    results of its own.
    """
    with tempfile.TemporaryDirectory(prefix="shoal-") as name:
        folder = Path(name)
        with together(f"predict({model})"):
            files, has_rows = _files_of(data, folder / "data")
            item_files, has_items = _files_of(items, folder / "items")
            results = folder / "results.parquet" if out is None else Path(out)
            arguments = (
                os.fspath(model),
                files,
                results,
                _toml.assignments(overrides),
                _texts(columns),
                None if top is None else integer(top, "top"),
                item_files,
                None if time is None else str(time),
                integer(cache_rows, "cache_rows", most=MOST_SIZE),
            )
        is_alone = has_rows or has_items
        meet(f"predict on {'rows in memory' if is_alone else 'files'}")
        if is_alone:
            _require_own_file(out)
        try:
            native.predict(site_for(device), is_alone, *arguments)
        except InputError as error:
            raise InputError(
                re.sub(r"\S*/shoal-\w+/(data|items)/rows.parquet", r"the \1", str(error))
            ) from None
        return pq.read_table(results) if out is None and (is_alone or rank() == 0) else None


def inspect(paths: PathName | Sequence[PathName], *, verify: bool = False) -> dict[str, Any]:
    """Describes a checkpoint, a model, or how some data are read. Any rank may call it by itself."""
    return dict(json.loads(native.inspect(path_names(paths), bool(verify))))
