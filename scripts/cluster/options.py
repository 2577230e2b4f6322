"""The options that `launch` and `sweep` share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from cluster import mpirun, slurm
from cluster.console import BadInputError, say
from cluster.hosts import Host, read_host_file
from cluster.run_folder import RunFolder
from cluster.stop_request import StopRequest
from cluster.training import Training, find_program


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]+", text.strip()):
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def positive_number(text: str) -> int:
    if whole_number(text) == 0:
        raise argparse.ArgumentTypeError("expected 1 or more, not 0")
    return int(text)


def assignment(text: str) -> str:
    key, equals, _ = text.partition("=")
    if not key.strip() or not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return text


def new_parser(description: str, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("job", type=Path, metavar="JOB.toml")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=out)
    parser.add_argument(
        "--set",
        type=assignment,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the job; may be repeated",
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="where to compute")
    parser.add_argument(
        "--hostfile",
        type=Path,
        metavar="FILE",
        help="the hosts; by default the Slurm allocation, or else this machine",
    )
    parser.add_argument(
        "--restarts",
        type=whole_number,
        default=3,
        metavar="N",
        help="give up after so many restarts in a row with no new checkpoint (default: 3)",
    )
    parser.add_argument(
        "--grace",
        type=whole_number,
        default=300,
        metavar="SECONDS",
        help="how long the ranks may take to save after a signal (default: 300)",
    )
    parser.add_argument(
        "--requeue", action="store_true", help="under sbatch, requeue the job once it has saved on SIGUSR1"
    )
    return parser


def check(options: argparse.Namespace) -> None:
    """Refuses what would otherwise show only after files were written, or hours later."""
    try:
        options.job.read_bytes()
    except OSError as error:
        raise BadInputError(f"cannot read the job file {options.job}: {error.strerror}") from None
    if options.requeue and not slurm.job_id():
        raise BadInputError("--requeue works only under sbatch")
    mpirun.program()


def training_of(options: argparse.Namespace) -> Training:
    folder = RunFolder(options.out.absolute())
    return Training(find_program(), options.job.absolute(), folder, tuple(options.set), options.device)


def hosts_of(options: argparse.Namespace, ranks: int | None) -> list[Host]:
    if options.hostfile is not None:
        return read_host_file(options.hostfile)
    if slurm.job_id():
        return slurm.allocated_hosts()
    return [Host("localhost", ranks)]


def requeue_if_asked(options: argparse.Namespace, stop: StopRequest, got_further: bool) -> None:
    if not options.requeue or not stop.is_only_a_warning():
        return
    if got_further:
        slurm.requeue()
    else:
        say("error: not requeueing: this job saved nothing new, and the next would fare no better")
