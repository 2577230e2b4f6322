"""Each folder of released/ holds a checkpoint as a release wrote it, and what its run went on to log.

Never regenerate one: they pin the format, the parameters' names, the order of samples and the random numbers.
"""

import json
import shutil
from pathlib import Path

import pytest
from conftest import Run, near, shoal


@pytest.mark.parametrize(
    "release", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda path: path.name
)
def test_a_released_checkpoint_goes_on_as_it_did(tmp_path, release):
    folder = shutil.copytree(release, tmp_path / "run")
    shoal("train", folder / "job.toml", "--out", folder, "--resume", "--device", "cpu")
    run = Run(folder, None)
    lines = run.lines("train") + run.lines("test")
    assert [line["step"] for line in lines] == [6, 8, 8]
    expected = map(json.loads, (release / "expected.jsonl").read_text().splitlines()[-len(lines) :])
    for line, old in zip(lines, expected, strict=True):
        assert {key: line[key] for key in old} == near(old, 1e-5)
