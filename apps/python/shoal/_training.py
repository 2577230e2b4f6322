"""Whole runs, with callbacks."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from shoal._arrays import Array
from shoal._errors import InputError, Stopped
from shoal._job import Job, PathName, as_job, path_names
from shoal._loading import native
from shoal._ranks import DeviceName, rank, together
from shoal._spool import Data, is_files, keep_in
from shoal._tables import Table, parameters_of, tables_of


class Run:
    """A run, as its callbacks see it."""

    def __init__(self, holder: Any) -> None:
        self._native = holder
        self.step = 0
        """The latest, from 1."""
        self.loss = float("nan")
        """That step's, over all ranks, if the run has an `on_step`."""

    @property
    def tables(self) -> Mapping[str, Table]:
        return tables_of(self._native)

    def parameters(self) -> dict[str, Array]:
        """Copies of the dense parameters, whole, by their names in a checkpoint."""
        return parameters_of(self._native)

    def finish(self) -> None:
        """Makes this step the last: the run saves and is tested. One rank's call is enough."""
        self._native.finish()


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """SIGTERM and SIGUSR1 save and stop, as with the command, unless the program handles them itself."""
    has_come = False

    def stop(_number: int, _frame: FrameType | None) -> None:
        nonlocal has_come
        if not has_come:
            has_come = True
            raise Stopped

    is_main = threading.current_thread() is threading.main_thread()
    free = [
        one for one in (signal.SIGTERM, signal.SIGUSR1) if is_main and signal.getsignal(one) == signal.SIG_DFL
    ]
    for number in free:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in free:
            signal.signal(number, signal.SIG_DFL)


def _call_back(callback: Callable[..., object], *arguments: object) -> None:
    try:
        callback(*arguments)
    finally:
        native.await_all("the end of a callback")


def _name_data(job: Job, splits: Mapping[str, Data | None], out: Path, new_files: list[Path]) -> None:
    """Collective. Rows in memory are the first rank's."""
    for split, data in splits.items():
        with together(f"the {split} data of train"):
            files = path_names(data) if data is not None and is_files(data) else []
            kept = ""
            if data is not None and not files and rank() == 0:
                path, is_new = keep_in(out / "data", data)
                new_files.extend([path] * is_new)
                kept = str(path)
        if kept := native.text_of_first_rank(kept):
            files = [kept]
        if files:
            job[f"data.{split}"] = files


def train(
    job: Job | PathName,
    out: PathName,
    *,
    data: Data | None = None,
    validation: Data | None = None,
    test: Data | None = None,
    device: DeviceName = "auto",
    resume: bool = False,
    continue_run: bool = False,
    progress: bool = False,
    on_step: Callable[[Run], object] | None = None,
    on_metrics: Callable[[Run, dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Does what `shoal train` does, and returns the line that it prints, on every rank.

    `data`, `validation` and `test` replace the job's. Rows in memory are taken from rank 0, and kept as
    Parquet in `out`/data. `on_metrics` gets each line of metrics.jsonl. On Ctrl-C, or if a callback raises,
    the run saves before the exception comes out.
    """
    flags = {"resume": bool(resume), "continue_run": bool(continue_run)}
    callbacks = {"on_step": on_step, "on_metrics": on_metrics}
    given = [name for name, value in (flags | callbacks).items() if value]
    with together(f"train({', '.join([f'device={device!r}', *given])})"):
        job, folder = as_job(job).copy(), Path(out)
        for name, callback in callbacks.items():
            if callback is not None and not callable(callback):
                raise TypeError(f"{name}: expected a function, found {type(callback).__name__}")
    holder = native.Run(native.site_of_ranks(device))
    run = Run(holder)

    def step_done(step: int, loss: float) -> None:
        assert on_step is not None
        run.step, run.loss = step, loss
        _call_back(on_step, run)

    def measured(line: str) -> None:
        assert on_metrics is not None
        metrics = json.loads(line)
        run.step = metrics["step"]
        _call_back(on_metrics, run, metrics)

    new_files: list[Path] = []
    try:
        _name_data(job, {"train": data, "validation": validation, "test": test}, folder, new_files)
        with _stopping_on_signals():
            hooks = (on_step and step_done, on_metrics and measured)
            line = holder.train(job._options, folder, *flags.values(), bool(progress), *hooks)
    except InputError:
        if not holder.has_started():
            _remove(new_files)
        raise
    if line is None:
        raise Stopped
    return dict(json.loads(line))


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            file.parent.rmdir()
