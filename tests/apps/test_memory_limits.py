"""Under a memory limit a job ends with an error, and never hangs."""

import os
import resource

import pytest
from conftest import RowRun, measures_memory, shoal, the_error, write_rows

MIB = 1 << 20
BLAS_BUFFER = 128 * MIB
# OpenBLAS takes a buffer for each CPU as it loads, up to a number that its build has fixed.
LOADED = min(os.cpu_count(), 64) * BLAS_BUFFER
SETTINGS = ["tables.id.dim=2048", "train.checkpoint_every=0", "train.batch_size=200"]

pytestmark = measures_memory


def error_within(limit, arguments, threads=1, ranks=None):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return the_error(shoal(*arguments, ranks=ranks, status=1, preexec_fn=limit_memory, env=environment))


@pytest.fixture
def run(tmp_path):
    return RowRun(
        tmp_path / "run", write_rows(tmp_path / "new.csv", [(key % 2, key) for key in range(400_000)])
    )


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_table_that_cannot_grow_is_named_and_the_checkpoint_stays(run, ranks):
    run.train(*SETTINGS, "train.steps=1")
    before = run.by_id("weights")
    message = error_within(LOADED + 400 * MIB, run.arguments(*SETTINGS, flags=["--resume"]), ranks=ranks)
    assert all(word in message for word in ("'id'", "memory", "max_rows", "evict_after", "step 1 is intact"))
    assert run.by_id("weights") == before
    shoal("inspect", run.folder, "--verify")


def test_too_little_to_load_is_an_error(run):
    assert "ulimit" in error_within(200 * MIB, run.arguments(*SETTINGS))


def test_too_little_for_the_threads_is_an_error(run):
    assert "OMP_NUM_THREADS" in error_within(LOADED + 400 * MIB, run.arguments(*SETTINGS), threads=100)
