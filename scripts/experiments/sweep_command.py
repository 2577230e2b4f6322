"""The command line of scripts/sweep."""

from __future__ import annotations

import argparse
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from cluster.console import STDOUT, STOPPED, BadInputError, say, write
from cluster.options import (
    check,
    hosts_of,
    new_parser,
    positive_number,
    requeue_if_asked,
    training_of,
    whole_number,
)
from cluster.stop_request import StopRequest
from cluster.supervisor import Policy
from experiments import tables
from experiments.grid import Axis, parse_axis, trials_of
from experiments.record import Settings
from experiments.summary import THROUGHPUT, Row, add_scaling, summarize
from experiments.sweeper import Sweeper

DESCRIPTION = """Trains a job for each combination of values, rank counts and seeds, and prints a table of the
results. Given again, it skips the finished runs and resumes the others. See docs/launching.md."""


def parse_options() -> argparse.Namespace:
    parser = new_parser(DESCRIPTION, out="gets a folder for each run, and results.csv")
    parser.add_argument(
        "--vary",
        type=_axis,
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="try each of these values of a key; may be repeated",
    )
    parser.add_argument(
        "--seeds", type=_list_of(whole_number), default=[], metavar="A,B", help="by default the job's seed"
    )
    parser.add_argument(
        "--ranks",
        type=_list_of(positive_number),
        default=[],
        metavar="A,B",
        help="by default one for each slot",
    )
    parser.add_argument(
        "--scaling",
        choices=["strong", "weak"],
        help="add speed-up and efficiency over --ranks; weak multiplies train.batch_size by the ranks",
    )
    options = parser.parse_args()
    if options.scaling and len(options.ranks) < 2:
        raise BadInputError("--scaling needs two rank counts or more, as in --ranks 1,2,4")
    _check_keys(options)
    check(options)
    return options


def main() -> int:
    stop = StopRequest()
    options = parse_options()
    trials = trials_of(options.vary, options.ranks, options.seeds)
    settings = Settings(
        job_sha256=hashlib.sha256(options.job.read_bytes()).hexdigest(),
        overrides=_overrides_of(options),
        device=options.device,
        weak_scaling=options.scaling == "weak",
    )
    policy = Policy(ranks=None, min_ranks=1, restarts=options.restarts, grace=options.grace)
    sweeper = Sweeper(
        trials, training_of(options), settings, lambda ranks: hosts_of(options, ranks), policy, stop
    )

    progress = sweeper.progress()
    status = sweeper.run()
    rows = summarize(trials, sweeper.figures())
    if options.scaling:
        _warn_of_missing_speeds(rows)
        add_scaling(rows)
    _publish(rows, options.out)
    if status == STOPPED:
        requeue_if_asked(options, stop, got_further=sweeper.progress() > progress)
    return status


def _publish(rows: Sequence[Row], folder: Path) -> None:
    write(STDOUT, tables.as_text(rows).encode(errors="surrogateescape"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.csv").write_bytes(tables.as_csv(rows).encode(errors="surrogateescape"))


def _warn_of_missing_speeds(rows: Sequence[Row]) -> None:
    if any(row.finished > 0 and THROUGHPUT not in row.figures for row in rows):
        say(
            "warning: some runs have no timing after their warm-up; they need more steps than train.log_every"
        )


def _check_keys(options: argparse.Namespace) -> None:
    givers = dict.fromkeys(_overrides_of(options), "--set")
    varied = [(axis.key, "--vary") for axis in options.vary]
    if options.seeds:
        varied.append(("seed", "--seeds"))
    for key, giver in varied:
        if key in givers:
            raise BadInputError(f"{key} is given by {givers[key]} and again by {giver}")
        givers[key] = giver


def _overrides_of(options: argparse.Namespace) -> dict[str, str]:
    pairs = (override.split("=", 1) for override in options.set)
    return {key.strip(): value for key, value in pairs}


def _axis(text: str) -> Axis:
    try:
        return parse_axis(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _list_of(parse_number: Callable[[str], int]) -> Callable[[str], list[int]]:
    def parse(text: str) -> list[int]:
        numbers = [parse_number(part) for part in text.split(",")]
        if len(set(numbers)) < len(numbers):
            raise argparse.ArgumentTypeError(f"{text} has a number twice")
        return numbers

    return parse
