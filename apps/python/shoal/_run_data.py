"""Keeps the batches that `train` is given in the run's folder."""

import json
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from shoal._job import Job
from shoal._loading import native
from shoal._ranks import rank, together
from shoal._spool import Data, digest_of, files_or_batches, join_parts, write_parts


class RunData:
    def __init__(self, out: Path) -> None:
        self._folder = out.absolute() / "data"
        self._new_files: list[Path] = []

    def name_in(self, job: Job, split: str, data: Data | None) -> None:
        """Collective. The ranks' rows follow each other, but a rank that repeats another's adds none."""
        drafts = self._folder / f".{uuid.uuid4().hex}"
        try:
            with together(f"the {split} data of train"):
                files, batches = files_or_batches(data)
                parts = write_parts(batches, drafts)
                mine = [digest_of(parts), [str(part) for part in parts], data is not None and not files]
            brought = [json.loads(text) for text in native.texts_of_all(json.dumps(mine))]
            if any(has_batches for _, _, has_batches in brought):
                distinct = {digest: parts for digest, parts, _ in brought}
                files = [self._keep([Path(part) for parts in distinct.values() for part in parts], drafts)]
        finally:
            shutil.rmtree(drafts, ignore_errors=True)
        if files:
            job[f"data.{split}"] = files

    def _keep(self, parts: list[Path], drafts: Path) -> str:
        """Names the file by its contents, so that it replaces no other."""
        name = ""
        with together("the joining of the ranks' rows"):
            if rank() == 0:
                drafts.mkdir(parents=True, exist_ok=True)
                draft = drafts / "rows.parquet"
                join_parts(parts, draft)
                name = f"{digest_of([draft])}.parquet"
                if not (self._folder / name).exists():
                    with draft.open("rb") as file:
                        os.fsync(file.fileno())
                    self._new_files.append(draft.rename(self._folder / name))
        return str(self._folder / native.texts_of_all(name)[0])

    def take_back(self) -> None:
        """For a run that has been refused."""
        for file in self._new_files:
            file.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()
