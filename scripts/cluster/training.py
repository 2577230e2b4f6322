"""A job as the program is asked to train it, or to plan it. Only the program reads job files."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cluster.console import BAD_INPUT, BadInputError
from cluster.mpirun import SCRIPTS
from cluster.processes import Answer, run_within
from cluster.run_folder import RunFolder
from cluster.stop_request import StopRequest

ERROR_PREFIX = "shoal: error: "
# A plan checks the mesh at once, and then opens the data, which may take long.
MESH_CHECK_SECONDS = 15
PLAN_SECONDS = 3600


@dataclass(frozen=True)
class Training:
    program: Path
    job: Path
    folder: RunFolder
    overrides: tuple[str, ...]
    device: str
    continues: bool = False

    def command(self) -> list[str]:
        going_on = "--continue" if self.continues else "--resume"
        return [*self._command("train"), f"--out={self.folder.path}", f"--device={self.device}", going_on]

    def mesh_objection(self, ranks: int, stop: StopRequest) -> str | None:
        """Why the job's mesh cannot have so many ranks. Its other faults are left to the run."""
        answer = self._plan(ranks, MESH_CHECK_SECONDS, stop)
        objection = _error_of(answer)
        return objection if answer.status == BAD_INPUT and objection.startswith("the mesh") else None

    def batch_size(self, ranks: int, stop: StopRequest) -> int:
        answer = self._plan(ranks, PLAN_SECONDS, stop)
        if answer.status != 0:
            raise BadInputError(f"cannot plan {self.job}: {_error_of(answer)}")
        return int(json.loads(answer.output)["batch_size"])

    def _plan(self, ranks: int, seconds: float, stop: StopRequest) -> Answer:
        command = [*self._command("plan"), f"--ranks={ranks}", "--json"]
        return run_within(seconds, command, cancelled=stop.is_made)

    def _command(self, verb: str) -> list[str]:
        return [str(self.program), verb, str(self.job), *(f"--set={override}" for override in self.overrides)]


def find_program() -> Path:
    build = Path(os.environ.get("SHOAL_BUILD_DIR") or SCRIPTS.parent / "build")
    name = os.environ.get("SHOAL") or str(build / "bin" / "shoal")
    path = shutil.which(name)
    if path is None:
        raise BadInputError(f"cannot run {name}; build it with scripts/build, or name the program in SHOAL")
    return Path(path).absolute()


def _error_of(answer: Answer) -> str:
    for line in answer.errors.splitlines():
        if line.startswith(ERROR_PREFIX):
            return line.removeprefix(ERROR_PREFIX)
    return answer.complaint()
