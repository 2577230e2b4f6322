"""scripts/launch on one machine."""

import json
import os
import re
import shutil
import signal
import sys

import pytest
from harness import (
    MINIMAL,
    NO_PAUSES,
    SCRIPTS,
    job_on,
    losses_of,
    mpirun_passes_signals_on,
    placements_of,
    saved_step,
    wait_for,
)

SAVES_ON_SIGNAL = "trap 'save 7; exit 75' USR1; linger"


def start_lingering(shell, *options, ranks=1):
    launch = shell.launch(MINIMAL, f"--ranks={ranks}", *options)
    launch.wait_for(lambda: launch.errors.count("lingering\n") == ranks, "the ranks ran")
    return launch


def test_it_trains_with_a_log_for_each_rank_and_leaves_text_alone(shell, clicks):
    odd = "a b,'c' \"d\" $HOME;é"
    shutil.copy(clicks, shell.folder / f"{odd}.csv")
    shell.run = shell.folder / odd

    launch = shell.launch(*job_on(f"{odd}.csv", "train.steps=20"), "--ranks=2").ends_with(0)

    assert json.loads(launch.output)["step"] == 20
    assert "2 ranks on CPU" in launch.errors
    assert "@shoal" not in launch.errors
    assert "2 ranks on CPU" in (shell.run / "logs/attempt-1/rank-0.log").read_text()
    assert "ended with status 0" in (shell.run / "logs/attempt-1/rank-1.log").read_text()


def test_it_continues_on_new_data(shell, clicks):
    next_day = shell.folder / "next.csv"
    next_day.write_text(clicks.read_text() + "1,7\n")
    shell.launch(*job_on(clicks, "train.steps=4")).ends_with(0)
    launch = shell.launch(*job_on(next_day, "train.steps=9"), "--continue").ends_with(0)
    assert "continuing on new rows" in launch.errors
    assert saved_step(shell.run) == 9


def test_a_bad_job_is_reported_once_and_never_restarted(shell, clicks):
    launch = shell.launch(*job_on(clicks, "train.stepz=1"), "--ranks=2").ends_with(2)
    assert launch.errors.count("error:") == 1
    assert "stepz" in launch.errors
    assert len(placements_of(shell.run)) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.toml"], "cannot read the job file absent.toml"),
        ([MINIMAL, "--hostfile=absent"], "cannot read the host file absent"),
        ([MINIMAL, "--set=steps"], "expected KEY=VALUE, not 'steps'"),
        ([MINIMAL, "--ranks=0"], "expected 1 or more"),
        ([MINIMAL, "--ranks=2", "--min-ranks=3"], "--min-ranks 3 is more than --ranks 2"),
        ([MINIMAL, "--requeue"], "only under sbatch"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(shell, arguments, cause):
    assert cause in shell.launch(*arguments).ends_with(2).errors
    assert not shell.run.exists()


def test_more_ranks_than_slots_are_refused(shell):
    (shell.folder / "hosts").write_text("localhost slots=2\n")
    launch = shell.launch(MINIMAL, "--hostfile=hosts", "--ranks=3").ends_with(2)
    assert "3 ranks were asked for, but the hosts have 2 slots" in launch.errors


def test_restarts_are_bounded_and_a_new_checkpoint_renews_them(shell, stand_in):
    stand_in.does("[ $attempt = 2 ] && save 10; kill -KILL $$")
    launch = shell.launch(MINIMAL, "--restarts=1", limits=NO_PAUSES).ends_with(1)
    assert len(placements_of(shell.run)) == 3
    assert launch.errors.count("ended with signal 9") == 3
    assert "giving up after 1 restart with no new checkpoint" in launch.errors


def test_a_signal_saves_the_run_and_the_same_command_goes_on(shell, clicks):
    launch = shell.launch(*job_on(clicks, "train.steps=1000000000", "train.checkpoint_every=0"), "--ranks=2")
    launch.wait_for(lambda: "step 1/" in launch.errors, "it trained")
    launch.process.terminate()
    launch.ends_with(75)
    step = saved_step(shell.run)
    assert f"goes on from step {step}" in launch.errors

    job = job_on(clicks, f"train.steps={step + 20}")
    shell.launch(*job).ends_with(0)
    resumed, alone = losses_of(shell.run), losses_of(shell.train_alone(job))
    assert resumed[step + 20] == pytest.approx(alone[step + 20], rel=1e-3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_to_the_whole_group_reaches_the_ranks_as_sigusr1(shell, stand_in, number):
    if signal.getsignal(number) == signal.SIG_IGN and number == signal.SIGHUP:
        pytest.skip("the tests run under nohup")
    if number == signal.SIGKILL and not mpirun_passes_signals_on():
        pytest.skip("this mpirun does not pass SIGUSR1 on")
    stand_in.does(SAVES_ON_SIGNAL)
    launch = start_lingering(shell)
    os.killpg(launch.process.pid, number)
    launch.ends_with(-number if number == signal.SIGKILL else 75)
    stand_in.wait_until_gone()
    assert (shell.run / "checkpoints/step-7").exists()


def test_the_ranks_save_even_if_mpirun_passes_no_signal_on(shell, stand_in):
    real = shutil.which(shell.environment.get("MPIRUN", "mpirun"))
    shell.install("deaf", f'trap "" USR1; {real} "$@"; exit $?')
    shell.environment["MPIRUN"] = "deaf"
    stand_in.does(SAVES_ON_SIGNAL)
    launch = start_lingering(shell, "--grace=100")
    launch.process.terminate()
    assert "goes on from step 7" in launch.ends_with(75).errors


def test_ranks_that_outlast_the_grace_are_killed(shell, stand_in):
    stand_in.does("trap '' USR1 TERM; linger")
    launch = start_lingering(shell, "--grace=0", ranks=2)
    launch.process.terminate()
    assert "did not end within 0 s" in launch.ends_with(75).errors
    stand_in.wait_until_gone()


def test_a_second_interrupt_does_not_wait(shell, stand_in):
    stand_in.does("trap '' USR1; linger")
    launch = start_lingering(shell, "--grace=100000")
    launch.process.send_signal(signal.SIGINT)
    launch.wait_for(lambda: "to save" in launch.errors, "the first was seen")
    launch.process.send_signal(signal.SIGINT)
    launch.ends_with(75)
    stand_in.wait_until_gone()


@pytest.mark.parametrize(
    ("number", "behaviour", "requests"),
    [
        (signal.SIGUSR1, SAVES_ON_SIGNAL, ["requeue 7"]),
        (signal.SIGTERM, SAVES_ON_SIGNAL, []),
        (signal.SIGUSR1, "trap 'exit 75' USR1; linger", []),
    ],
    ids=["warned", "cancelled", "nothing saved"],
)
def test_only_a_warned_job_that_got_further_is_requeued(shell, stand_in, number, behaviour, requests):
    (shell.folder / "requests").touch()
    shell.install("scontrol", 'if [ "$1" = show ]; then echo localhost; else echo "$@" >>requests; fi')
    shell.environment |= {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "localhost", "SLURM_TASKS_PER_NODE": "1"}
    stand_in.does(behaviour)
    launch = start_lingering(shell, "--requeue")
    launch.process.send_signal(number)
    launch.ends_with(75)
    assert (shell.folder / "requests").read_text().splitlines() == requests


def test_an_error_ends_the_attempt_even_if_no_process_ends(shell, stand_in):
    stand_in.does("[ $attempt = 2 ] && exit; echo 'shoal: error: stuck' >&2; linger")
    launch = shell.launch(MINIMAL, limits=NO_PAUSES | {"watch.AFTER_FAILURE_SECONDS": 0.5}).ends_with(0)
    assert "attempt-1 failed: rank 0 on " in launch.errors
    stand_in.wait_until_gone()


def wrap_mpirun(shell, with_keepers):
    """The probes still get the real one."""
    real = shutil.which(shell.environment.get("MPIRUN", "mpirun"))
    shell.install("wrapped", f'case "$*" in *cluster.keeper*) {with_keepers} ;; esac; exec {real} "$@"')
    shell.environment["MPIRUN"] = "wrapped"


def test_an_mpirun_that_starts_nothing_is_given_up(shell):
    wrap_mpirun(shell, "exec sleep 1000")
    launch = shell.launch(MINIMAL, "--restarts=0", limits={"watch.START_SECONDS": 0.2}).ends_with(1)
    assert "1 rank did not start" in launch.errors


@pytest.mark.parametrize("status", [0, 2])
def test_a_status_of_mpirun_alone_does_not_pass_for_the_programs(shell, status):
    wrap_mpirun(shell, f"echo 'lost a daemon' >&2; exit {status}")
    launch = shell.launch(MINIMAL, "--restarts=0").ends_with(1)
    assert f"mpirun ended with status {status}: lost a daemon" in launch.errors


def test_a_probe_that_hangs_is_given_up(shell):
    shell.install("hanging", "exec sleep 1000")
    shell.environment["MPIRUN"] = "hanging"
    launch = shell.launch(MINIMAL, limits={"survey.PATIENCE_SECONDS": 0.2}).ends_with(1)
    assert "leaving out localhost: no answer in time" in launch.errors


def test_a_signal_does_not_wait_for_a_probe(shell):
    shell.install("hanging", "touch probing; exec sleep 1000")
    shell.environment["MPIRUN"] = "hanging"
    launch = shell.launch(MINIMAL, limits={"survey.PATIENCE_SECONDS": 1000})
    wait_for((shell.folder / "probing").exists, "the probe")
    launch.process.terminate()
    assert "goes on from the beginning" in launch.ends_with(75).errors


@pytest.mark.parametrize("script", ["launch", "sweep"])
def test_the_manual_has_every_option(shell, script):
    usage = shell.start(sys.executable, SCRIPTS / script, "--help").ends_with(0).output
    options = set(re.findall(r"--[a-z-]+", usage)) - {"--help"}
    manual = (SCRIPTS.parent / "docs" / "launching.md").read_text()
    assert "--hostfile" in options
    assert [option for option in options if option not in manual] == []
