"""Whole runs, with callbacks."""

import json
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from shoal._arrays import Array
from shoal._checking import wrong_type
from shoal._errors import InputError, Stopped
from shoal._job import Job, PathName, as_job
from shoal._loading import native
from shoal._ranks import DeviceName, site_for, together
from shoal._run_data import RunData
from shoal._spool import Data
from shoal._tables import Holding, Table


class Run:
    """A run, as its callbacks see it."""

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self.step = 0
        """The latest, from 1."""
        self.loss = float("nan")
        """That step's, over all ranks, if the run has an `on_step`."""

    @property
    def tables(self) -> Mapping[str, Table]:
        return self._holding.tables()

    def parameters(self) -> dict[str, Array]:
        """Copies of the dense parameters, whole, by their names in a checkpoint."""
        return self._holding.parameters()

    def finish(self) -> None:
        """Makes this step the last: the run saves and is tested. One rank's call is enough."""
        self._holding.native.finish()


@contextmanager
def _stopping_on_signals(holder: Any) -> Iterator[None]:
    """SIGTERM and SIGUSR1 save and stop, as with the command, unless the program handles them itself."""

    def stop(_number: int, _frame: FrameType | None) -> None:
        if not holder.has_started():
            raise Stopped
        holder.stop()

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


def _step_hook(run: Run, on_step: Callable[[Run], object]) -> Callable[[int, float], None]:
    def step_done(step: int, loss: float) -> None:
        run.step, run.loss = step, loss
        _call_back(on_step, run)

    return step_done


def _line_hook(run: Run, on_metrics: Callable[[Run, dict[str, Any]], object]) -> Callable[[str], None]:
    latest = ""

    def measured(line: str) -> None:
        nonlocal latest
        # A run that is finished at an evaluation makes it again.
        if line != latest:
            latest, metrics = line, json.loads(line)
            run.step = metrics["step"]
            _call_back(on_metrics, run, metrics)

    return measured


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

    `data`, `validation` and `test` replace the job's. The ranks' rows in memory are kept as
    Parquet in `out`/data. `on_metrics` gets each line of metrics.jsonl. On Ctrl-C, or if a callback raises,
    the run saves before the exception comes out.
    """
    flags = {"resume": bool(resume), "continue_run": bool(continue_run)}
    callbacks = {"on_step": on_step, "on_metrics": on_metrics}
    given = [name for name, value in (flags | callbacks).items() if value is not None and value is not False]
    with together(f"train({', '.join([str(out), *given])})"):
        job, folder = as_job(job).copy(), Path(out)
        for name, callback in callbacks.items():
            if callback is not None and not callable(callback):
                raise wrong_type(name, "a function", callback)
    holder = native.Run(site_for(device))
    run = Run(Holding("run", holder))
    hooks = (
        None if on_step is None else _step_hook(run, on_step),
        None if on_metrics is None else _line_hook(run, on_metrics),
    )
    run_data = RunData(folder)
    try:
        for split, rows in {"train": data, "validation": validation, "test": test}.items():
            run_data.name_in(job, split, rows)
        with _stopping_on_signals(holder), together("the end of train"):
            line = holder.train(job._options, folder, *flags.values(), bool(progress), *hooks)
    except InputError:
        if not holder.has_started():
            run_data.take_back()
        raise
    if line is None:
        raise Stopped
    return dict(json.loads(line))
