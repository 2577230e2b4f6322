"""scripts/launch with Open MPI over TCP, between network namespaces."""

import re
from pathlib import Path

import pytest
from harness import MINIMAL, NO_PAUSES, job_on, losses_of, placements_of, saved_step, wait_for


def host_file(shell, text):
    (shell.folder / "hosts").write_text(text)
    return "--hostfile=hosts"


def trains_on(network, host):
    def is_program(process_id):
        try:
            return b"--resume" in Path(f"/proc/{process_id}/cmdline").read_bytes()
        except OSError:
            return False

    return any(map(is_program, network.processes(host)))


def test_three_hosts_give_the_losses_of_one_rank(shell, network, clicks):
    job = job_on(clicks, "train.steps=60", "train.log_every=1")

    shell.launch(*job, host_file(shell, "north\nsouth:2\nwest\n")).ends_with(0)

    logs = [(shell.run / f"logs/attempt-1/rank-{rank}.log").read_text() for rank in range(4)]
    assert [re.match(r"launch: rank . on (\w+)", log)[1] for log in logs] == [
        "north",
        "south",
        "south",
        "west",
    ]
    assert losses_of(shell.run) == pytest.approx(losses_of(shell.train_alone(job)), rel=1e-5)
    assert network.bytes_received("west") > 60 * 1000


def test_a_cut_link_ends_the_attempt_and_the_restart_finishes_the_run(shell, network, clicks):
    job = job_on(clicks, "train.steps=10000", "train.checkpoint_every=1000", "train.log_every=100")
    launch = shell.launch(*job, "--set=train.timeout=5", host_file(shell, "north\nsouth\n"))
    launch.wait_for(lambda: saved_step(shell.run) > 0, "the first checkpoint")

    network.cut("south")

    launch.ends_with(0)
    assert re.search(r"shoal: error: .*train.timeout.* south", launch.errors)
    assert "leaving out south: connect to host south: No route to host" in launch.errors
    assert placements_of(shell.run) == [{"north": 1, "south": 1}, {"north": 1}]
    assert not trains_on(network, "south")
    assert losses_of(shell.run) == pytest.approx(losses_of(shell.train_alone(job)), rel=1e-3)


def test_a_silent_host_is_noticed_and_its_rank_is_not_left_behind(shell, network, stand_in):
    stand_in.does("""
        [ $attempt = 2 ] && exit
        echo "$NCCL_DEBUG on $(hostname)" >&2
        until [ -e "$run/cut" ]; do sleep 0.05; done
        echo 'shoal: error: all alone' >&2
        linger""")
    shell.environment["NCCL_DEBUG"] = "WARN"
    hosts = host_file(shell, "south\nwest\n")
    launch = shell.launch(MINIMAL, hosts, "--ranks=1", limits=NO_PAUSES | {"watch.SILENCE_SECONDS": 4})
    launch.wait_for(lambda: "WARN on south" in launch.errors, "the rank ran")

    network.cut("south")
    (shell.run / "cut").touch()

    assert "nothing was heard of rank 0 on south" in launch.ends_with(0).errors
    assert "shoal: error: all alone" in launch.errors
    assert placements_of(shell.run) == [{"south": 1}, {"west": 1}]
    wait_for(lambda: not trains_on(network, "south"), "the rank to be gone")


def test_fewer_hosts_get_a_number_of_ranks_that_fits_the_mesh(shell, network, clicks):
    network.cut("west")
    job = [*job_on(clicks, "train.steps=5", "mesh.tensor=2"), host_file(shell, "north\nsouth:2\nwest\n")]

    assert "needs a multiple of 2 ranks" in shell.launch(*job, "--min-ranks=3").ends_with(1).errors
    assert (
        "too few slots are left: 3, of at least 4" in shell.launch(*job, "--min-ranks=4").ends_with(1).errors
    )
    shell.launch(*job).ends_with(0)
    assert placements_of(shell.run) == [{"north": 1, "south": 1}]


@pytest.mark.usefixtures("network")
def test_a_host_without_its_gpus_is_left_out(shell, stand_in):
    shell.install("nvidia-smi", "[ $(hostname) != south ] && echo '0, GPU-aa11, 00000000:1B:00.0'")
    shell.environment.pop("CUDA_VISIBLE_DEVICES", None)
    stand_in.does("true")
    launch = shell.launch(MINIMAL, host_file(shell, "north\nsouth\nwest\n")).ends_with(0)
    assert "leaving out south: nvidia-smi shows no GPU there" in launch.errors
    assert placements_of(shell.run) == [{"north": 1, "west": 1}]
