"""A sweep's note in a run's folder: what was asked of the run and, once it has finished, its result."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any

from cluster.console import BadInputError
from cluster.run_folder import RunFolder

FILE_NAME = "sweep.json"


@dataclass(frozen=True)
class Settings:
    """What all runs of a sweep share."""

    job_sha256: str
    overrides: dict[str, str]
    device: str
    weak_scaling: bool

    def difference_from(self, other: Settings) -> str | None:
        if self.job_sha256 != other.job_sha256:
            return "another job file"
        for key in sorted(self.overrides.keys() | other.overrides.keys()):
            if self.overrides.get(key) != other.overrides.get(key):
                return f"another --set {key}"
        if self.device != other.device:
            return "another --device"
        if self.weak_scaling != other.weak_scaling:
            return "another --scaling"
        return None


@dataclass(frozen=True)
class Record:
    settings: Settings
    result: dict[str, Any] | None = None  # The line that the program printed.

    def save(self, folder: RunFolder) -> None:
        folder.path.mkdir(parents=True, exist_ok=True)
        draft = folder.path / f".{FILE_NAME}.draft"
        draft.write_text(json.dumps(asdict(self), indent=2) + "\n")
        draft.replace(folder.path / FILE_NAME)


def load_record(folder: RunFolder) -> Record | None:
    path = folder.path / FILE_NAME
    if not path.exists():
        return None
    try:
        saved = json.loads(path.read_text())
        return Record(Settings(**saved["settings"]), saved["result"])
    except (ValueError, KeyError, TypeError):
        raise BadInputError(f"{path} is damaged; remove it, and the run is resumed") from None
