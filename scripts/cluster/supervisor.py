"""Starts a run again and again, on the hosts that are left, until it is done or it is no use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cluster.attempt import Attempt
from cluster.console import BAD_INPUT, DONE, FAILED, STOPPED, BadInputError, count_of, say
from cluster.hosts import Host
from cluster.keeper import HEARTBEAT_SECONDS
from cluster.placement import Placement, place
from cluster.processes import wait_until
from cluster.stop_request import StopRequest
from cluster.survey import survey
from cluster.training import Training

# Before each restart in a row. Even the first leaves the keepers time to end ranks that were cut off.
PAUSES_SECONDS = (HEARTBEAT_SECONDS + 1, 10, 30, 60)


@dataclass(frozen=True)
class Policy:
    ranks: int | None  # None: one for each slot.
    min_ranks: int
    restarts: int
    grace: float


class Supervisor:
    def __init__(
        self,
        training: Training,
        hosts: Sequence[Host],
        policy: Policy,
        stop: StopRequest,
        take_output: Callable[[bytes], None],
    ) -> None:
        self._training = training
        self._hosts = hosts
        self._policy = policy
        self._stop = stop
        self._take_output = take_output
        self._attempts = 0
        self._had_gpus = False
        self._full_ranks = policy.ranks

    def run(self) -> int:
        """Returns the exit status."""
        folder = self._training.folder
        try:
            folder.logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInputError(f"cannot create {folder.logs}: {error.strerror}") from None

        status = self._attempt_until_end()
        if status == STOPPED:
            step = folder.newest_step()
            where = f"from step {step}" if step else "from the beginning"
            say(f"stopped; the same command goes on {where}")
        return status

    def _attempt_until_end(self) -> int:
        restarts = 0
        furthest_step = self._training.folder.newest_step()
        while not self._stop.is_made():
            status = self._attempt()
            if status in (DONE, BAD_INPUT, STOPPED):
                return status
            if self._stop.is_made():
                break
            if self._attempts == 0:
                return FAILED  # Hosts that never worked are more likely set up wrongly than rebooting.

            step = self._training.folder.newest_step()
            if step > furthest_step:
                furthest_step, restarts = step, 0
            if restarts == self._policy.restarts:
                say(f"error: giving up after {count_of(restarts, 'restart')} with no new checkpoint")
                return FAILED
            pause = PAUSES_SECONDS[min(restarts, len(PAUSES_SECONDS) - 1)]
            restarts += 1
            say(f"restart {restarts} of {self._policy.restarts} in {pause} s")
            wait_until(self._stop.is_made, pause)
        return STOPPED

    def _attempt(self) -> int:
        placement = self._find_placement()
        if placement is None or self._stop.is_made():
            return FAILED
        self._attempts += 1
        self._had_gpus = placement.on_gpus
        attempt = Attempt(self._training, placement, self._stop, self._policy.grace, self._take_output)
        say(f"{placement}, with logs in {attempt.folder.path}")
        outcome = attempt.run()
        if outcome.status not in (DONE, BAD_INPUT, STOPPED) and not self._stop.is_made():
            say(f"{attempt.folder.path.name} failed: {outcome.cause}")
        return outcome.status

    def _find_placement(self) -> Placement | None:
        ready = survey(self._hosts, self._training, self._stop, self._had_gpus)
        if self._stop.is_made():
            return None
        slots = sum(host.slots for host in ready)
        if self._attempts == 0 and len(ready) == len(self._hosts):
            self._check_request(slots)
            self._full_ranks = self._policy.ranks or slots

        ranks = min(slots, self._policy.ranks or slots)
        if ranks < self._policy.min_ranks:
            say(f"error: too few slots are left: {slots}, of at least {self._policy.min_ranks}")
            return None
        # If the number that the user chose does not fit the mesh, the program is to say so.
        fitting = ranks if ranks == self._full_ranks else self._fit_to_mesh(ranks)
        return None if fitting is None else place(fitting, ready)

    def _check_request(self, slots: int) -> None:
        needed = self._policy.ranks or self._policy.min_ranks
        if needed > slots:
            raise BadInputError(
                f"{needed} ranks were asked for, but the hosts have {count_of(slots, 'slot')}"
            )

    def _fit_to_mesh(self, most: int) -> int | None:
        objections = []
        for ranks in range(most, self._policy.min_ranks - 1, -1):
            objection = self._training.mesh_objection(ranks, self._stop)
            if objection is None:
                return ranks
            objections.append(objection)
        say(f"error: too few ranks are left: {objections[0]}")
        return None
