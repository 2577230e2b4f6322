"""Times `shoal.torch` on the workload of `shoal bench embedding`, beside PyTorch's own sparse tables.

A step looks up Zipf-distributed ids in ten fp32 tables, unpooled, takes a given gradient back through
autograd, and applies SGD. Shoal's tables take scattered 64-bit ids, and PyTorch's take row numbers. Prints a
line of JSON.
"""

import argparse
import json
import time
from collections.abc import Callable

import torch
from common import keep_freed_memory, summary
from torch import Tensor

import shoal.torch

TABLES = 10
DIM = 128
GPU_ROWS, GPU_IDS = 1_677_721, 104_857  # A CPU takes a tenth.
ZIPF_EXPONENT = 1.05
LEARNING_RATE = 0.01
ROTATION = 8
SCATTER = 0x9E3779B97F4A7C15 - 2**64

Step = Callable[[int], None]


def random_batches(rows: int, ids: int, device: str) -> list[Tensor]:
    """Row numbers, [TABLES, ids]."""
    popularity = torch.arange(1, rows + 1, dtype=torch.float64) ** -ZIPF_EXPONENT
    scattered = torch.stack([torch.randperm(rows) for _ in range(TABLES)])
    draws = torch.multinomial(popularity, ROTATION * TABLES * ids, replacement=True)
    return [scattered.gather(1, ranks).to(device) for ranks in draws.view(ROTATION, TABLES, ids)]


class Ours:
    def __init__(self, rows: int, batches: list[Tensor], gradients: list[Tensor], pooled: bool) -> None:
        device = batches[0].device
        self.names = [f"table{number}" for number in range(TABLES)]
        self.module = shoal.torch.EmbeddingCollection(
            {name: {"dim": DIM, "init": "uniform"} for name in self.names},
            {name: shoal.torch.Feature(name, "sum" if pooled else None) for name in self.names},
            optimizer={"type": "sgd", "learning_rate": LEARNING_RATE},
            device="cuda" if device.type == "cuda" else "cpu",
        )
        for numbers in torch.arange(rows, device=device).split(batches[0].shape[1]):
            self.module(self.features(numbers.expand(TABLES, -1), pooled))
            self.module.step()
        self.batches = [self.features(batch, pooled) for batch in batches]
        self.gradients = gradients

    def features(self, numbers: Tensor, pooled: bool) -> dict[str, tuple[Tensor, Tensor | None]]:
        offsets = torch.arange(numbers.shape[1] + 1, device=numbers.device) if pooled else None
        return {name: (ids * SCATTER, offsets) for name, ids in zip(self.names, numbers, strict=True)}

    def step(self, number: int) -> None:
        rows = self.module(self.batches[number % ROTATION])
        torch.autograd.backward(list(rows.values()), self.gradients)
        self.module.step()

    def check(self) -> None:
        """Raises unless a step updates the last table as plain arithmetic does."""
        table, (ids, _) = self.module.tables[self.names[-1]], self.batches[0][self.names[-1]]
        distinct, places = ids.unique(return_inverse=True)
        wanted = table.read(distinct).index_add_(0, places, self.gradients[-1], alpha=-LEARNING_RATE)
        self.step(0)
        torch.testing.assert_close(table.read(distinct), wanted, rtol=1e-4, atol=1e-4)


def pytorch_step(rows: int, batches: list[Tensor], gradients: list[Tensor]) -> Step:
    tables = [torch.nn.Embedding(rows, DIM, sparse=True, device=batches[0].device) for _ in range(TABLES)]
    optimizer = torch.optim.SGD([table.weight for table in tables], lr=LEARNING_RATE)

    def step(number: int) -> None:
        outputs = [table(ids) for table, ids in zip(tables, batches[number % ROTATION], strict=True)]
        torch.autograd.backward(outputs, gradients)
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(step: Step, device: str) -> float:
    """The mean of a run of steps, in milliseconds."""
    steps = (4 if device == "cuda" else 1) * ROTATION
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for number in range(steps):
        step(number)
    wait()
    return 1000 * (time.perf_counter() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--bags", action="store_true", help="give Shoal bags of one id, with offsets")
    arguments = parser.parse_args()
    device = arguments.device
    torch.manual_seed(1)
    keep_freed_memory()

    rows, ids = (GPU_ROWS, GPU_IDS) if device == "cuda" else (GPU_ROWS // 10, GPU_IDS // 10)
    batches = random_batches(rows, ids, device)
    gradients = [torch.randn(ids, DIM, device=device) for _ in range(TABLES)]
    ours = Ours(rows, batches, gradients, arguments.bags)
    ours.check()
    peer = pytorch_step(rows, batches, gradients)
    # The first round warms up.
    rounds = [(time_steps(peer, device), time_steps(ours.step, device)) for _ in range(8)][1:]
    times, shoal_times = (list(column) for column in zip(*rounds, strict=True))
    print(json.dumps({"name": "torch-embedding", "device": device} | summary(times, shoal_times)))


if __name__ == "__main__":
    main()
