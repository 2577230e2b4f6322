"""Runs the code of the README and of the manual's pages, block by block, in an empty folder."""

import os
import re
import shlex
import shutil
import sys

import pyarrow.parquet as pq
import pytest
from clicks import make_events, make_rows
from conftest import EXAMPLES, run_python

ROOT = EXAMPLES.parents[1]
PAGES = ["tutorial", "python", "python-mesh", "python-ops", "pytorch", "migrating"]

# CI itself runs the first two, and tests/install the third. The last needs the network.
RUN_ELSEWHERE = ("scripts/quickstart", "scripts/test", "pip install .", "scripts/get-data ml-1m")


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def as_python(language, code):
    """A block whose first line names a file is that file."""
    if named := re.match(r"# (\w+\.(?:py|toml))\n", code):
        return f"__import__('pathlib').Path({named[1]!r}).write_text({code!r})"
    if language == "sh":
        lines = [line for line in code.splitlines() if line.split("#")[0].strip() not in RUN_ELSEWHERE]
        # mpirun puts its own folder first on the PATH.
        script = re.sub(r" (python|shoal) ", r" programs/\1 ", "\n".join(lines))
        return f"__import__('subprocess').run(['bash', '-ec', {script!r}], check=True)"
    return f"exec({code!r})" if language == "python" else None


def run_page(page, folder, monkeypatch):
    programs = folder / "programs"
    programs.mkdir()
    known = {"python": sys.executable, "shoal": os.environ["SHOAL"]}
    known["mpirun"] = shutil.which(os.environ.get("MPIRUN", "mpirun"))
    for name, program in known.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(program)} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), os.pathsep)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    steps = [step for step in (as_python(*block) for block in blocks_of(page)) if step]
    assert steps
    if any("import torch" in step for step in steps):
        pytest.importorskip("torch")
    return run_python("\n".join(steps), cwd=folder)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(tmp_path, monkeypatch, page):
    run_page(ROOT / "docs" / f"{page}.md", tmp_path, monkeypatch)


def test_the_readme_runs(tmp_path, monkeypatch):
    for folder in ("build/bin", "logs", "data/ml-1m"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "build/bin/shoal").symlink_to(os.environ["SHOAL"])
    (tmp_path / "apps").symlink_to(EXAMPLES.parent)
    pq.write_table(make_rows(600), tmp_path / "logs/day_1.parquet")
    events = zip(*make_events().values(), strict=True)
    ratings = "".join(f"{user}::{item}::4::{time}\n" for user, item, time in events)
    (tmp_path / "data/ml-1m/ratings.dat").write_text(ratings)
    run_page(ROOT / "README.md", tmp_path, monkeypatch)
    assert len((tmp_path / "items.csv").read_text().splitlines()) == 1 + 40 * 10


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", re.sub(r"(?ms)^```.*?^```$", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_every_page_has_one():
    pages, linked, broken = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")], set(), []
    for page in pages:
        prose = re.sub(r"(?ms)^```.*?^```$|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / path).resolve() if path else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert set(pages[1:]) <= linked
