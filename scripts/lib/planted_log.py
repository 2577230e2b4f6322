"""The quickstart's data: an event log with a planted pattern, and the baseline that a model must beat on it.

Each item has a hidden successor. A user mostly moves on to it, and otherwise jumps to an item drawn by
popularity. A ranking by popularity can only guess the jumps; a sequence model can learn the successors.
"""

import argparse
import csv
import json
import math
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

USERS = 2000
ITEMS = 500
MIN_EVENTS = 8
MAX_EVENTS = 40
FOLLOW_PROBABILITY = 0.8
START_TIME = 1_700_000_000
TOP = 10


class Accuracy(NamedTuple):
    hit_rate: float
    ndcg: float


def make_history(generator: random.Random, successors: list[int], popularity: list[float]) -> list[int]:
    """No item comes twice, since evaluation leaves out the items that a user has seen."""
    length = generator.randint(MIN_EVENTS, MAX_EVENTS)
    history: list[int] = []
    while len(history) < length:
        if history and generator.random() < FOLLOW_PROBABILITY:
            item = successors[history[-1]]
        else:
            item = generator.choices(range(ITEMS), popularity)[0]
        if item not in history:
            history.append(item)
    return history


def write_log(log: Path) -> None:
    generator = random.Random(1)
    successors = generator.sample(range(ITEMS), ITEMS)
    popularity = [1 / rank for rank in range(1, ITEMS + 1)]
    with log.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["user", "item", "time"])
        for user in range(USERS):
            time = START_TIME
            for item in make_history(generator, successors, popularity):
                time += generator.randint(1, 3600)
                writer.writerow([user, item, time])


def read_histories(log: Path) -> list[list[int]]:
    histories: defaultdict[str, list[int]] = defaultdict(list)
    with log.open(newline="") as file:
        for event in csv.DictReader(file):
            histories[event["user"]].append(int(event["item"]))
    return list(histories.values())


def popularity_accuracy(histories: list[list[int]]) -> Accuracy:
    """On the trainer's split: each user's last event is held out, and seen items are not recommended."""
    counts = Counter(item for history in histories for item in history[:-1])
    ranking = [item for item, _ in counts.most_common()]
    gains = []
    for *seen, held_out in histories:
        recommended = [item for item in ranking[: TOP + len(seen)] if item not in seen][:TOP]
        if held_out in recommended:
            gains.append(1 / math.log2(recommended.index(held_out) + 2))
    return Accuracy(len(gains) / len(histories), sum(gains) / len(histories))


def model_accuracy(metrics: Path) -> Accuracy:
    lines = [json.loads(line) for line in metrics.read_text().splitlines()]
    tests = [line for line in lines if line["split"] == "test"]
    if not tests:
        sys.exit(f"{metrics} has no test line")
    return Accuracy(tests[-1][f"hr@{TOP}"], tests[-1][f"ndcg@{TOP}"])


def compare(log: Path, metrics: Path) -> None:
    histories = read_histories(log)
    baseline = popularity_accuracy(histories)
    model = model_accuracy(metrics)
    print(f"\nPredicting the last event of {len(histories)} users, among {ITEMS} items:\n")
    print(f"{'':12}{f'HR@{TOP}':>8}{f'NDCG@{TOP}':>10}")
    for name, accuracy in (("popularity", baseline), ("HSTU", model)):
        print(f"{name:12}{accuracy.hit_rate:8.3f}{accuracy.ndcg:10.3f}")
    if not (model.hit_rate > baseline.hit_rate and model.ndcg > baseline.ndcg):
        sys.exit("The model did not beat the ranking by popularity.")
    print(f"\nThe model beats the ranking by popularity. Its metrics and checkpoints are in {metrics.parent}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write").add_argument("log", type=Path)
    comparing = commands.add_parser("compare")
    comparing.add_argument("log", type=Path)
    comparing.add_argument("metrics", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "write":
        write_log(arguments.log)
    else:
        compare(arguments.log, arguments.metrics)


if __name__ == "__main__":
    main()
