"""The command line of scripts/launch."""

from __future__ import annotations

import argparse
import dataclasses

from cluster.console import STDOUT, STOPPED, BadInputError, write
from cluster.options import check, hosts_of, new_parser, positive_number, requeue_if_asked, training_of
from cluster.stop_request import StopRequest
from cluster.supervisor import Policy, Supervisor

DESCRIPTION = """Trains a job on a host file, a Slurm allocation or this machine, and restarts it from its
latest checkpoint when it fails. SIGTERM, SIGINT and SIGUSR1 make it save and exit with 75.
See docs/launching.md."""


def parse_options() -> argparse.Namespace:
    parser = new_parser(
        DESCRIPTION, out="the run's folder, which every host must see; a run in it is resumed"
    )
    parser.add_argument(
        "--ranks", type=positive_number, metavar="N", help="how many ranks; by default one for each slot"
    )
    parser.add_argument(
        "--min-ranks",
        type=positive_number,
        default=1,
        metavar="N",
        help="the fewest to go on with when hosts are lost (default: 1)",
    )
    parser.add_argument(
        "--continue", dest="continues", action="store_true", help="go on with new data, as shoal train does"
    )
    options = parser.parse_args()
    if options.ranks is not None and options.min_ranks > options.ranks:
        raise BadInputError(f"--min-ranks {options.min_ranks} is more than --ranks {options.ranks}")
    check(options)
    return options


def main() -> int:
    stop = StopRequest()
    options = parse_options()
    training = dataclasses.replace(training_of(options), continues=options.continues)
    hosts = hosts_of(options, options.ranks)
    policy = Policy(options.ranks, options.min_ranks, options.restarts, options.grace)

    first_step = training.folder.newest_step()
    status = Supervisor(training, hosts, policy, stop, lambda line: write(STDOUT, line)).run()
    if status == STOPPED:
        requeue_if_asked(options, stop, got_further=training.folder.newest_step() > first_step)
    return status
