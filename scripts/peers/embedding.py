"""Times FBGEMM's CPU training tables: the peer of `shoal bench embedding --device cpu`.

A step looks up Zipf-distributed ids in ten static fp32 tables, unpooled, takes a given gradient back, and
applies exact SGD. Each way that FBGEMM has to do so is checked against plain PyTorch, and the fastest counts.
Needs `pip install torch==2.11.0 fbgemm-gpu-cpu==1.6.0 numpy`. Prints one line of JSON.
"""

import argparse
import json
import statistics
import sys
import time
from typing import NamedTuple

import torch
from common import keep_freed_memory, positive, summary, time_shoal
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import (
    BoundsCheckMode,
    EmbeddingLocation,
    PoolingMode,
)
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from torch import Tensor

TABLES = 10
ROWS = 167_772
DIM = 128
IDS = 10_485
ZIPF_EXPONENT = 1.05
LEARNING_RATE = 0.01

ROTATION = 8


class Layout(NamedTuple):
    pooled: bool  # as bags of one id, for which FBGEMM has other kernels
    stacked: bool  # all tables in one, which makes the output of each contiguous


LAYOUTS = {
    "unpooled": Layout(pooled=False, stacked=False),
    "bags": Layout(pooled=True, stacked=False),
    "stacked bags": Layout(pooled=True, stacked=True),
}


def random_batches() -> list[Tensor]:
    """Row numbers, [TABLES, IDS]. The popular rows lie anywhere, and are the same in every batch."""
    popularity = torch.arange(1, ROWS + 1, dtype=torch.float64) ** -ZIPF_EXPONENT
    scattered = torch.stack([torch.randperm(ROWS) for _ in range(TABLES)])
    draws = torch.multinomial(popularity, ROTATION * TABLES * IDS, replacement=True)
    return [scattered.gather(1, ranks) for ranks in draws.view(ROTATION, TABLES, IDS)]


class Tables:
    def __init__(self, layout: Layout, batches: list[Tensor]) -> None:
        self.count = 1 if layout.stacked else TABLES
        self.module = SplitTableBatchedEmbeddingBagsCodegen(
            [(TABLES * ROWS // self.count, DIM, EmbeddingLocation.HOST, ComputeDevice.CPU)] * self.count,
            optimizer=EmbOptimType.EXACT_SGD,
            learning_rate=LEARNING_RATE,
            pooling_mode=PoolingMode.SUM if layout.pooled else PoolingMode.NONE,
            bounds_check_mode=BoundsCheckMode.NONE,
            stochastic_rounding=False,
        )
        first_rows = ROWS * torch.arange(TABLES)[:, None] if layout.stacked else 0
        self.batches = [(batch + first_rows).flatten() for batch in batches]
        self.offsets = torch.arange(TABLES * IDS + 1)
        # Pooled tables lie side by side in the output, and unpooled ones one after another.
        width = self.count * DIM if layout.pooled else DIM
        self.gradient = torch.randn(TABLES * IDS * DIM).view(-1, width)

    def step(self, batch: Tensor) -> Tensor:
        output = self.module(batch, self.offsets)
        output.backward(self.gradient)
        return output

    def check(self) -> None:
        """Raises unless a step reads and updates the last table as plain PyTorch does."""
        ids = self.batches[0].chunk(self.count)[-1]
        weights = self.module.split_embedding_weights()[-1]
        expected = weights.clone()
        output = self.step(self.batches[0]).detach()
        torch.testing.assert_close(output[-len(ids) :, -DIM:], expected[ids])
        expected.index_add_(0, ids, self.gradient[-len(ids) :, -DIM:], alpha=-LEARNING_RATE)
        torch.testing.assert_close(weights[ids], expected[ids], rtol=1e-4, atol=1e-4)

    def time_steps(self, steps: int) -> list[float]:
        """Milliseconds for each step, after one untimed pass over the batches."""
        times = []
        for number in range(ROTATION + steps):
            start = time.perf_counter()
            self.step(self.batches[number % ROTATION])
            times.append(1000 * (time.perf_counter() - start))
        return times[ROTATION:]


def fastest_layout(batches: list[Tensor]) -> str:
    medians = {}
    for layout in LAYOUTS:
        try:
            tables = Tables(LAYOUTS[layout], batches)
            tables.check()
        except (AssertionError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            print(f"{layout}: left out: {reason}", file=sys.stderr)
            continue
        medians[layout] = statistics.median(tables.time_steps(2 * ROTATION))
        print(f"{layout}: {medians[layout]:.3f} ms", file=sys.stderr)
    if not medians:
        sys.exit("this FBGEMM runs the step in no layout")
    return min(medians, key=lambda layout: medians[layout])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=positive, help="CPU threads (default: PyTorch's choice)")
    parser.add_argument("--steps", type=positive, default=4 * ROTATION, help="steps to time in a round")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side gets")
    parser.add_argument("--shoal", metavar="PROGRAM", help="also time this shoal, and print the ratio")
    arguments = parser.parse_args()

    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    threads = torch.get_num_threads()
    torch.manual_seed(1)
    keep_freed_memory()

    batches = random_batches()
    layout = fastest_layout(batches)
    tables = Tables(LAYOUTS[layout], batches)
    times: list[float] = []
    shoal_times = []
    for _ in range(arguments.rounds):
        times += tables.time_steps(arguments.steps)
        if arguments.shoal:
            shoal_times.append(time_shoal(arguments.shoal, "embedding", "cpu", threads))

    setting = {"name": "embedding", "device": "cpu", "threads": threads, "layout": layout}
    print(json.dumps(setting | summary(times, shoal_times)))


if __name__ == "__main__":
    main()
