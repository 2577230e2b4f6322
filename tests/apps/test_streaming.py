"""Folders, Parquet row groups, splits and the cache, as a job meets them."""

import gzip
import json
import random
import re
import subprocess
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import (
    MINIMAL,
    RowRun,
    command_line,
    measures_memory,
    peak_kibibytes_of,
    shoal,
    the_error,
    write_rows,
)

# Each row's id is its number.
ROWS = [(key % 3 // 2, key) for key in range(1001)]
SHUFFLED = ["train.shuffle_window=200", "train.batch_size=90", "train.epochs=2"]


def write_parquet(path, rows, group_rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    labels, ids = zip(*rows, strict=True)
    pq.write_table(pa.table({"id": ids, "label": labels}), path, row_group_size=group_rows)
    return path


def once_each(rows, times=1):
    return Counter(key for _, key in rows * times)


@pytest.fixture
def mixed(tmp_path):
    """Groups that are larger than a window, tiny ones, and text."""
    folder = tmp_path / "mixed"
    write_parquet(folder / "day=1" / "part-0.parquet", ROWS[:700], 350)
    write_parquet(folder / "day=2" / "part-0.parquet", ROWS[700:730], 7)
    write_rows(folder / "late.csv", ROWS[730:])
    (folder / "_SUCCESS").touch()
    return folder


def test_a_folder_of_several_formats_gives_one_run_on_any_ranks_and_after_a_resume(tmp_path, mixed):
    whole, broken = RowRun(tmp_path / "whole", mixed), RowRun(tmp_path / "broken", mixed)
    assert "1001 rows in 3 files" in whole.train(*SHUFFLED, "data.threads=3").stderr
    assert whole.by_id("counts") == once_each(ROWS, 2)

    done = broken.train(*SHUFFLED, "train.steps=5", ranks=4)
    assert re.search(r"waited for input .*; the ranks decoded ([^,;]+, ){3}[^,;]+;", done.stderr)
    broken.resume(*SHUFFLED, "train.micro_batches=2", ranks=3)
    assert broken.by_id("last_seen") == whole.by_id("last_seen")
    assert broken.by_id("counts") == whole.by_id("counts")
    assert broken.losses() == pytest.approx(whole.losses(), rel=1e-4)


def test_a_resume_refuses_row_groups_that_give_another_order(tmp_path):
    run = RowRun(tmp_path / "run", write_parquet(tmp_path / "rows.parquet", ROWS, 100))
    run.train(*SHUFFLED, "train.steps=2")
    write_parquet(run.data, ROWS, 150)
    assert "row groups" in the_error(run.resume(*SHUFFLED, status=2))

    write_parquet(tmp_path / "parts" / "a.parquet", ROWS[:300], 100)
    write_parquet(tmp_path / "parts" / "b.parquet", ROWS[300:], 100)
    run.resume(*SHUFFLED, f"data.train={tmp_path / 'parts'}")
    assert run.by_id("counts") == once_each(ROWS, 2)


def test_bad_rows_of_a_row_group_are_skipped_and_counted(tmp_path):
    rows = [(7 if key % 10 == 3 or 400 <= key < 600 else label, key) for label, key in ROWS]
    run = RowRun(tmp_path / "run", write_parquet(tmp_path / "rows.parquet", rows, 200))
    assert "rows.parquet, row 4" in the_error(run.train(ranks=2, status=2))
    assert "skipped 280 bad rows" in run.train(*SHUFFLED, "data.bad_rows=skip", ranks=2).stderr
    assert run.by_id("counts") == once_each([row for row in rows if row[0] != 7], 2)


def test_a_validation_fraction_is_like_a_file_of_the_last_rows(tmp_path):
    job = tmp_path / "job.toml"
    job.write_text(
        MINIMAL.read_text().replace('inputs = ["embedded"]', 'inputs = ["joined"]')
        + """
        [data.columns.size]
        type = "number"
        from = "id"
        standardize = true
        [[layers]]
        name = "joined"
        type = "concat"
        inputs = ["embedded", "size"]
        """
    )
    last = write_rows(tmp_path / "last.csv", ROWS[801:])
    apart = RowRun(tmp_path / "apart", write_rows(tmp_path / "first.csv", ROWS[:801]))
    apart.train(f"data.validation={last}", job=job)
    joined = RowRun(tmp_path / "joined", write_parquet(tmp_path / "all.parquet", ROWS, 300))
    joined.train("data.validation_fraction=0.2", job=job)
    assert joined.by_id("counts") == once_each(ROWS[:801])
    assert joined.losses() == apart.losses()
    assert joined.lines("validation") == apart.lines("validation")
    with joined.checkpoint() as file:
        assert file["run/sums"].attrs["columns.size.1.mean"] == 400

    assert "validation_fraction" in the_error(joined.resume(job=job, status=2))
    both = ["data.validation_fraction=0.2", f"data.validation={last}"]
    assert "not both" in the_error(apart.resume(*both, job=job, status=2))
    assert "none of" in the_error(
        RowRun(tmp_path / "none", last).train("data.validation_fraction=1", status=2)
    )

    joined.data.unlink()
    scores = json.loads(shoal("eval", joined.folder, "--set", f"data.test={last}").stdout)
    assert scores["log_loss"] == joined.lines("validation")[-1]["log_loss"]


def test_two_jobs_share_a_cache_and_write_nothing_beside_the_data(tmp_path):
    noise = random.Random(1)
    folder, cache = tmp_path / "data", tmp_path / "cache"
    folder.mkdir()
    text = "label,id,note\n" + "".join(
        f"{label},{key},{noise.randbytes(4500).hex()}\n" for label, key in ROWS
    )
    (folder / "rows.csv.gz").write_bytes(gzip.compress(text.encode(), 0))
    folder.chmod(0o555)
    runs = [RowRun(tmp_path / name, folder) for name in ("one", "two", "later")]
    settings = [f"data.cache={cache}", "train.batch_size=500"]
    jobs = [subprocess.Popen(command_line(*run.arguments(*settings))) for run in runs[:2]]
    assert [job.wait() for job in jobs] == [0, 0]
    assert "first pass" not in runs[2].train(*settings, ranks=2).stderr
    assert all(run.by_id("counts") == once_each(ROWS) for run in runs)
    assert sorted(path.suffix for path in cache.iterdir()) == [".shoal-index", ".shoal-text"]
    assert [path.name for path in folder.iterdir()] == ["rows.csv.gz"]
    folder.chmod(0o755)

    # A job that finds the file touched must leave the copy that another may still be reading.
    (copy,) = cache.glob("*.shoal-text")
    inode = copy.stat().st_ino
    (folder / "rows.csv.gz").chmod(0o600)
    assert "first pass" in RowRun(tmp_path / "touched", folder).train(*settings).stderr
    assert copy.stat().st_ino == inode


@measures_memory
def test_memory_does_not_grow_with_a_row_group(tmp_path):
    def peak_kibibytes(rows):
        path = tmp_path / f"{rows}.parquet"
        ones = pa.repeat(1, rows)
        pq.write_table(pa.table({"label": ones, "id": ones}), path, row_group_size=rows)
        arguments = RowRun(tmp_path / str(rows), path).arguments("train.batch_size=4096", "train.steps=200")
        return peak_kibibytes_of(*arguments)

    assert peak_kibibytes(8_000_000) < peak_kibibytes(1_000_000) + 16 * 1024
