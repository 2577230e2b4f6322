"""What the peers share."""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def keep_freed_memory() -> None:
    """Without this, glibc maps each step's output anew, and the peer is timed on page faults."""
    trim_threshold, mmap_max = -1, -4  # From malloc.h.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def time_shoal(program: str, benchmark: str, device: str, threads: int, *flags: str) -> float:
    command = [program, "bench", benchmark, "--device", device, "--json", *flags]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    try:
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot time Shoal: {error}")
    return float(json.loads(result.stdout)["ms"])


def summary(times: list[float], shoal_times: list[float]) -> dict[str, float]:
    """The peer's figures in milliseconds, and how many times faster Shoal is, if it was timed."""
    figures = {"ms": statistics.median(times), "min_ms": min(times), "max_ms": max(times)}
    if shoal_times:
        figures["shoal_ms"] = statistics.median(shoal_times)
        figures["ratio"] = figures["ms"] / figures["shoal_ms"]
    return {key: round(value, 3) for key, value in figures.items()}
