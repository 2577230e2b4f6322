"""The commands that take a finished run."""

import json
import operator
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow.parquet as pq

from shoal import _toml
from shoal._errors import InputError
from shoal._job import Overrides, PathName, path_names
from shoal._loading import native
from shoal._ranks import DeviceName, rank, together
from shoal._spool import Data, is_files, write_parquet


def _texts(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _by_name(value: object) -> list[str]:
    """VALUE or NAME=VALUE, as the command's flags take them."""
    if isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    return [] if value is None else [str(value)]


def evaluate(saved: PathName, overrides: Overrides = None, *, device: DeviceName = "auto") -> dict[str, Any]:
    """The test metrics of a checkpoint or an exported model, on every rank."""
    with together(f"evaluate(device={device!r})"):
        path, assignments = os.fspath(saved), _toml.assignments(overrides)
    return dict(json.loads(native.evaluate(native.site_of_ranks(device), path, assignments)))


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
    with together("export"):
        if keep_by not in ("count", "norm"):
            raise InputError(f'keep_by: expected "count" or "norm", found {keep_by!r}')
        paths = (os.fspath(checkpoint), os.fspath(model))
        tables = (_by_name(precision), _by_name(keep), keep_by == "norm")
        graph = (_texts(outputs), _texts(leaves), _by_name(fix))
        assignments = _toml.assignments(overrides)
    return dict(json.loads(native.export(*paths, assignments, *tables, *graph)))


def _files_of(data: Data, spool: Path) -> list[str]:
    if is_files(data):
        return path_names(data)
    write_parquet(data, spool)
    return [str(spool)]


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
    is_alone = not is_files(data) or (items is not None and not is_files(items))
    with tempfile.TemporaryDirectory(prefix="shoal-") as name:
        folder = Path(name)
        with together(f"predict({'rows' if is_alone else 'files'}, device={device!r})"):
            results = folder / "results.parquet" if out is None else Path(out)
            arguments = (
                os.fspath(model),
                _files_of(data, folder / "data.parquet"),
                results,
                _toml.assignments(overrides),
                _texts(columns),
                None if top is None else operator.index(top),
                [] if items is None else _files_of(items, folder / "items.parquet"),
                None if time is None else str(time),
                operator.index(cache_rows),
            )
        native.predict(native.site_of_ranks(device), is_alone, *arguments)
        return pq.read_table(results) if out is None and (is_alone or rank() == 0) else None


def inspect(paths: PathName | Sequence[PathName], *, verify: bool = False) -> dict[str, Any]:
    """Describes a checkpoint, a model, or how some data are read. Any rank may call it by itself."""
    return dict(json.loads(native.inspect(path_names(paths), bool(verify))))
