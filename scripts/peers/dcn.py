"""Times a training step of DCNv2: the peer of `shoal bench dcn`.

The model has 26 one-hot tables of width 128, a bottom MLP 13-512-256-128, three cross layers of rank 512 and
a top MLP 1024-1024-512-256-1, and learns by Adagrad. On CPUs it is TorchRec's, with the tables' update fused
into their backward pass. On a GPU it is plain PyTorch in bf16, and then the same through torch.compile.
Needs `pip install torch==2.11.0 numpy`, and for CPUs `fbgemm-gpu-cpu==1.6.0` and `torchrec==1.6.1`, which
asks for FBGEMM's GPU build unless it is installed with --no-deps. Prints one line of JSON for each peer.
"""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from common import keep_freed_memory, positive, summary, time_shoal
from torch import Tensor, nn
from torch.nn import functional

TABLES = 26
DIM = 128
NUMBERS = 13
BOTTOM = (512, 256, DIM)
CROSS_LAYERS = 3
RANK = 512
TOP = (1024, 1024, 512, 256)
LEARNING_RATE = 0.004
EPSILON = 1e-8

ROTATION = 8


class Size(NamedTuple):
    batch: int
    rows: int  # of each table


SIZES = {"cpu": Size(batch=1024, rows=2**16), "cuda": Size(batch=8192, rows=2**20)}


class Batch(NamedTuple):
    numbers: Tensor  # [batch, NUMBERS]
    ids: Tensor  # [batch, TABLES]
    labels: Tensor  # [batch]


Step = Callable[[int], Tensor]  # Trains on the batch of this number, and returns the loss.


def random_batch(device: torch.device) -> Batch:
    size = SIZES[device.type]
    return Batch(
        torch.randn(size.batch, NUMBERS, device=device),
        torch.randint(size.rows, (size.batch, TABLES), device=device),
        (torch.rand(size.batch, device=device) < 0.25).float(),
    )


def mlp(width: int, dims: Sequence[int]) -> nn.Sequential:
    pairs = itertools.pairwise([width, *dims])
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


class DenseLayers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = (TABLES + 1) * DIM
        self.bottom = mlp(NUMBERS, BOTTOM)
        self.crosses = nn.ModuleList(
            nn.Sequential(nn.Linear(width, RANK, bias=False), nn.Linear(RANK, width))
            for _ in range(CROSS_LAYERS)
        )
        self.top = nn.Sequential(mlp(width, TOP), nn.Linear(TOP[-1], 1))

    def forward(self, numbers: Tensor, embedded: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(numbers.device.type, torch.bfloat16):
            first = torch.cat([self.bottom(numbers), embedded.flatten(1).bfloat16()], dim=1)
            x = first
            for cross in self.crosses:
                x = first * cross(x) + x
            logits = self.top(x)
        return functional.binary_cross_entropy_with_logits(logits.squeeze(1).float(), labels)


def pytorch_steps(batches: list[Batch]) -> dict[str, Step]:
    """The tables are stacked into one, which takes a sparse gradient and so stays out of the compiler."""
    device = batches[0].ids.device
    rows = SIZES[device.type].rows
    tables = nn.Embedding(TABLES * rows, DIM, sparse=True, device=device)
    nn.init.uniform_(tables.weight, -(rows**-0.5), rows**-0.5)
    stacked_ids = [batch.ids + rows * torch.arange(TABLES, device=device) for batch in batches]
    dense = DenseLayers().to(device)
    optimizers = [
        torch.optim.Adagrad(module.parameters(), lr=LEARNING_RATE, eps=EPSILON) for module in (tables, dense)
    ]

    def step_through(layers: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Step:
        def step(number: int) -> Tensor:
            loss = layers(batches[number].numbers, tables(stacked_ids[number]), batches[number].labels)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            return loss

        return step

    return {"pytorch": step_through(dense), "torch.compile": step_through(torch.compile(dense))}


def torchrec_steps(batches: list[Batch]) -> dict[str, Step]:
    """One process with fused tables, which spares TorchRec the exchanges of its sharded modules."""
    from torchrec import EmbeddingBagConfig, KeyedJaggedTensor
    from torchrec.models.dlrm import DLRM_DCN
    from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

    size = SIZES["cpu"]
    names = [f"c{number}" for number in range(TABLES)]
    tables = FusedEmbeddingBagCollection(
        [EmbeddingBagConfig(size.rows, DIM, name, feature_names=[name]) for name in names],
        optimizer_type=torch.optim.Adagrad,
        optimizer_kwargs={"lr": LEARNING_RATE, "eps": EPSILON},
        device=torch.device("cpu"),
    )
    model = DLRM_DCN(tables, NUMBERS, list(BOTTOM), [*TOP, 1], CROSS_LAYERS, RANK)
    dense = [weights for name, weights in model.named_parameters() if not name.startswith("sparse_arch.")]
    optimizer = torch.optim.Adagrad(dense, lr=LEARNING_RATE, eps=EPSILON, fused=True)
    lengths = torch.ones(TABLES * size.batch, dtype=torch.int64)
    features = [KeyedJaggedTensor(names, batch.ids.T.flatten(), lengths=lengths) for batch in batches]

    def step(number: int) -> Tensor:
        logits = model(batches[number].numbers, features[number])
        loss = functional.binary_cross_entropy_with_logits(logits.squeeze(1), batches[number].labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    before = tables(features[0]).values().detach().clone()
    step(0)
    if torch.equal(tables(features[0]).values(), before):
        sys.exit("this TorchRec does not update its tables in the backward pass")
    return {"torchrec": step}


def time_steps(step: Step, steps: int, device: torch.device) -> list[float]:
    """Milliseconds for each step, after a few untimed ones."""
    untimed = ROTATION if device.type == "cuda" else 2
    times = []
    for number in range(untimed + steps):
        start = time.perf_counter()
        loss = step(number % ROTATION)
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
        if not loss.isfinite():
            sys.exit("the peer's loss is not finite")
    return times[untimed:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=positive, help="CPU threads (default: PyTorch's choice)")
    parser.add_argument("--steps", type=positive, default=2 * ROTATION, help="steps to time in a round")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each side gets")
    parser.add_argument("--shoal", metavar="PROGRAM", help="also time this shoal, and print the ratio")
    arguments = parser.parse_args()

    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device")
    on_gpu = arguments.device != "cpu" and torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    threads = torch.get_num_threads()
    torch.manual_seed(1)
    # Numbers near zero slow a CPU down, which says nothing about the peer.
    torch.set_flush_denormal(True)
    keep_freed_memory()

    batches = [random_batch(device) for _ in range(ROTATION)]
    peers = pytorch_steps(batches) if on_gpu else torchrec_steps(batches)
    times: dict[str, list[float]] = {peer: [] for peer in peers}
    shoal_times = []
    for _ in range(arguments.rounds):
        for peer, step in peers.items():
            times[peer] += time_steps(step, arguments.steps, device)
        if arguments.shoal:
            shoal_times.append(time_shoal(arguments.shoal, "dcn", device.type, threads))

    for peer in peers:
        setting = {"name": "dcn", "device": device.type, "threads": threads, "peer": peer}
        print(json.dumps(setting | summary(times[peer], shoal_times)))


if __name__ == "__main__":
    main()
