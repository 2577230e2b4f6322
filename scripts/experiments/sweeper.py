"""Brings the runs of a grid to their end, one after the other."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cluster.console import BAD_INPUT, DONE, FAILED, STOPPED, BadInputError, count_of, say
from cluster.hosts import Host
from cluster.run_folder import RunFolder
from cluster.stop_request import StopRequest
from cluster.supervisor import Policy, Supervisor
from cluster.training import Training
from experiments.grid import Trial
from experiments.record import Record, Settings, load_record
from experiments.summary import figures_of
from experiments.throughput import samples_per_second


class Sweeper:
    """`base` has the sweep's folder and the overrides that all runs share."""

    def __init__(
        self,
        trials: Sequence[Trial],
        base: Training,
        settings: Settings,
        hosts_for: Callable[[int | None], list[Host]],
        policy: Policy,
        stop: StopRequest,
    ) -> None:
        self._trials = trials
        self._base = base
        self._settings = settings
        self._hosts_for = hosts_for
        self._policy = policy
        self._stop = stop

    def run(self) -> int:
        """Returns the exit status. A run that fails does not keep the others from running."""
        for trial in self._trials:
            self._refuse_other_settings(trial)
        pending = [trial for trial in self._trials if self._result_of(trial) is None]
        say(f"{count_of(len(self._trials), 'run')}, {len(self._trials) - len(pending)} finished already")

        failures = {}
        for number, trial in enumerate(pending, start=1):
            if self._stop.is_made():
                return STOPPED
            say(f"run {number} of {len(pending)}: {trial.name()}")
            status = self._run_trial(trial)
            if status == STOPPED:
                return STOPPED
            if status != DONE:
                failures[trial] = status
        for trial in failures:
            say(f"error: {trial.name()} did not finish")
        if not failures:
            return DONE
        return BAD_INPUT if BAD_INPUT in failures.values() else FAILED

    def figures(self) -> dict[Trial, dict[str, float]]:
        """Of the runs that have finished."""
        figures = {}
        for trial in self._trials:
            if (result := self._result_of(trial)) is not None:
                figures[trial] = figures_of(result, samples_per_second(self._folder_of(trial)))
        return figures

    def progress(self) -> int:
        """Grows with every checkpoint and every finished run."""
        steps = sum(self._folder_of(trial).newest_step() for trial in self._trials)
        return steps + sum(self._result_of(trial) is not None for trial in self._trials)

    def _run_trial(self, trial: Trial) -> int:
        folder = self._folder_of(trial)
        ranks = trial.point.ranks
        hosts = self._hosts_for(ranks)
        # A run on fewer ranks than its row says would spoil the table.
        policy = replace(self._policy, ranks=ranks, min_ranks=ranks or 1)
        output: list[bytes] = []
        try:
            training = self._training_of(trial)
            Record(self._settings).save(folder)
            status = Supervisor(training, hosts, policy, self._stop, output.append).run()
        except BadInputError as error:
            if self._stop.is_made():
                return STOPPED
            say(f"error: {error}")
            return BAD_INPUT
        if status != DONE:
            return status
        Record(self._settings, _last_result(output)).save(folder)
        return DONE

    def _training_of(self, trial: Trial) -> Training:
        overrides = (*self._base.overrides, *trial.overrides())
        training = replace(self._base, folder=self._folder_of(trial), overrides=overrides)
        if not self._settings.weak_scaling:
            return training
        ranks = trial.point.ranks or 1
        batch_size = training.batch_size(ranks, self._stop) * ranks
        return replace(training, overrides=(*overrides, f"train.batch_size={batch_size}"))

    def _refuse_other_settings(self, trial: Trial) -> None:
        """A run that never got anywhere, as after a typing error, binds nobody."""
        folder = self._folder_of(trial)
        record = load_record(folder)
        if record is None or (record.result is None and folder.newest_step() == 0):
            return
        if difference := self._settings.difference_from(record.settings):
            raise BadInputError(f"{folder.path} was run with {difference}; remove it, or take another --out")

    def _result_of(self, trial: Trial) -> dict[str, Any] | None:
        record = load_record(self._folder_of(trial))
        return record.result if record else None

    def _folder_of(self, trial: Trial) -> RunFolder:
        return RunFolder(self._base.folder.path / trial.name())


def _last_result(output: Sequence[bytes]) -> dict[str, Any]:
    """Libraries print there too. A run of no steps has no result."""
    for line in reversed(output):
        with contextlib.suppress(ValueError):
            result = json.loads(line)
            if isinstance(result, dict) and "split" in result:
                return result
    return {}
