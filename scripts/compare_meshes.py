#!/usr/bin/env python3
"""Trains a job on one rank and on several meshes, and prints how each differs from that rank and its plan."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MESHES: dict[str, tuple[int, list[str]]] = {
    "one rank": (1, []),
    "data 2": (2, []),
    "data 4": (4, []),
    "data 4, sharded state": (4, ["mesh.shard_optimizer=true"]),
    "data 2, tensor 2": (4, ["mesh.tensor=2"]),
    "data 2, pipeline 2": (4, ["mesh.pipeline=2"]),
    "tensor 2, pipeline 2": (4, ["mesh.tensor=2", "mesh.pipeline=2"]),
}
EXPERT_MESHES: dict[str, tuple[int, list[str]]] = {
    "expert 2": (2, ["mesh.expert=2"]),
    "expert 4": (4, ["mesh.expert=4"]),
    "data 2, expert 2": (4, ["mesh.expert=2"]),
    "expert 2, tensor 2": (4, ["mesh.expert=2", "mesh.tensor=2"]),
    "expert 2, pipeline 2": (4, ["mesh.expert=2", "mesh.pipeline=2"]),
}
AXES = ("pipeline", "data", "tensor", "expert")


@dataclass
class Outcome:
    losses: list[float]
    used: list[dict[str, Any]]
    planned: list[dict[str, Any]]

    def plan_error(self, *path: str) -> float:
        """The largest relative error of a figure, over the ranks that the plan shows."""
        errors = []
        for rank in self.planned:
            planned: Any = rank
            used: Any = self.used[rank["rank"]]
            for key in path:
                planned, used = planned[key], used[key]
            if isinstance(used, dict):
                planned, used = sum(planned.values()), sum(used.values())
            errors.append((planned - used) / max(used, 1))
        return float(max(errors, key=abs))


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def run(options: argparse.Namespace, ranks: int, mesh: list[str]) -> Outcome:
    job = [options.job, f"--device={options.device}"]
    job += [f"--set={assignment}" for assignment in [*options.set, *mesh, "train.log_every=1"]]
    plan = json.loads(output_of([options.shoal, "plan", *job, f"--ranks={ranks}", "--json"]))
    with tempfile.TemporaryDirectory() as folder:
        output_of(["mpirun", "-n", str(ranks), options.shoal, "train", *job, "--out", folder])
        lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        losses = [line["loss"] for line in lines if line["split"] == "train"]
        return Outcome(losses, json.loads(Path(folder, "usage.json").read_text())["ranks"], plan["ranks"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shoal", default="build/bin/shoal")
    parser.add_argument(
        "--experts", action="store_true", help="take the meshes that spread the job's experts"
    )
    options = parser.parse_args()
    meshes = {"one rank": MESHES["one rank"]} | EXPERT_MESHES if options.experts else MESHES

    print(f"{'':24}{'loss':>9}{'MiB':>9}   the plan's error in memory, tables, {', '.join(AXES)}")
    alone: list[float] = []
    for name, (ranks, mesh) in meshes.items():
        outcome = run(options, ranks, mesh)
        alone = alone or outcome.losses
        drift = max(abs(loss / other - 1) for loss, other in zip(outcome.losses, alone, strict=True))
        memory = max(rank["memory_bytes"] for rank in outcome.used) / 2**20
        errors = [outcome.plan_error("memory_bytes")]
        errors += [outcome.plan_error("bytes_per_step", part) for part in ("tables", *AXES)]
        print(f"{name:24}{drift:9.1e}{memory:9.1f} ", *(f"{error:+8.2%}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
