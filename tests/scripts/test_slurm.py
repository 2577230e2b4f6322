"""The scripts, and plain srun, under a real Slurm. They take minutes, so only with SHOAL_TEST_SLURM=1."""

import json
import os
import shutil

import pytest
from harness import SCRIPTS, job_on, losses_of, placements_of, saved_step, wait_for
from private_slurm import PROGRAMS, PrivateSlurm

pytestmark = pytest.mark.skipif(not os.environ.get("SHOAL_TEST_SLURM"), reason="SHOAL_TEST_SLURM is not set")

ENDLESS = ("train.steps=1000000000", "train.log_every=1000")


@pytest.fixture
def slurm(shell, network):
    missing = [program for program in PROGRAMS if shutil.which(program) is None]
    assert not missing, "install slurmctld, slurmd, slurm-client and munge"
    slurm = PrivateSlurm(shell, network)
    try:
        slurm.start()
        yield slurm
    finally:
        shell.close()
        network.remove()
        slurm.remove()


def submit(shell, slurm, options, job):
    (shell.folder / "scripts").symlink_to(SCRIPTS)
    (shell.folder / "job.out").touch()
    sbatch = ["sbatch", "--parsable", "--output=job.out", "--ntasks-per-node=1", *options]
    job_id = slurm.ask(*sbatch, "scripts/train.sbatch", *job, "--out", shell.run)
    assert job_id.isdigit(), shell.started[-1].errors
    return job_id


def output_of(shell):
    return (shell.folder / "job.out").read_text()


def wait_for_end(slurm, job_id):
    wait_for(lambda: slurm.ask("squeue", "--noheader", "--jobs", job_id) == "", "the job's end")


@pytest.mark.parametrize("nodes", [1, 2])
def test_plain_srun_gives_the_losses_of_one_rank(shell, slurm, clicks, nodes):
    job = job_on(clicks, "train.steps=30", "train.log_every=1")
    srun = ["srun", "--mpi=pmix", f"--nodes={nodes}", "--ntasks=2"]
    trained = shell.start(*srun, shell.environment["SHOAL"], "train", *job, "--out", shell.run).ends_with(0)
    assert "2 ranks on CPU" in trained.errors
    assert json.loads(trained.output)["step"] == 30
    assert losses_of(shell.run) == pytest.approx(losses_of(shell.train_alone(job)), rel=1e-5)


def test_the_time_limit_saves_and_requeues_but_scancel_only_saves(shell, slurm, clicks):
    job = job_on(clicks, *ENDLESS, "train.checkpoint_every=0")
    job_id = submit(shell, slurm, ["--time=2", "--signal=B:USR1@60"], job)

    wait_for(lambda: "requeueing job" in output_of(shell), "the warning")
    first_stop = saved_step(shell.run)
    assert first_stop > 0
    wait_for(lambda: max(losses_of(shell.run), default=0) > first_stop, "the requeued job to train")
    slurm.ask("scancel", "--batch", "--signal=TERM", job_id)
    wait_for_end(slurm, job_id)

    assert saved_step(shell.run) > first_stop
    assert placements_of(shell.run) == [{"north": 1, "south": 1}] * 2
    assert (slurm.job_field(job_id, "Restarts"), slurm.job_field(job_id, "ExitCode")) == ("1", "75:0")
    assert "error" not in "".join(line for line in output_of(shell).splitlines() if line.startswith("launch"))


def test_a_job_goes_on_without_a_node_that_crashed(shell, slurm, clicks):
    job = job_on(clicks, "train.steps=20000", "train.checkpoint_every=2000", "train.timeout=10")
    job_id = submit(shell, slurm, ["--nodes=3"], job)
    wait_for(lambda: saved_step(shell.run) > 0, "the first checkpoint")

    slurm.crash("south")

    wait_for_end(slurm, job_id)
    assert slurm.job_field(job_id, "ExitCode") == "0:0", output_of(shell)
    assert saved_step(shell.run) == 20000
    assert placements_of(shell.run) == [{"north": 1, "south": 1, "west": 1}, {"north": 1, "west": 1}]
