"""Times a training step of the research HSTU in PyTorch: the peer of `shoal bench movielens`.

The model, loss and optimizer are those of apps/examples/movielens_hstu.toml, in float32 with TF32 allowed.
The encoder works on padded batches, the loss on real tokens only. Prints one line of JSON.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from common import positive, summary
from torch import Tensor, nn
from torch.nn import functional

ITEMS = 3706
BATCH_SIZE = 128
MAX_HISTORY = 200
POSITIONS = MAX_HISTORY + 11
WIDTH = 50
BLOCKS = 2
TIME_BUCKETS = 128
NEGATIVES = 128
TEMPERATURE = 0.05
DROPOUT = 0.2
EPSILON = 1e-6

# Every MovieLens-1M user has 20 events or more. With this tail the mean history is 108, as in the real log.
MIN_EVENTS = 20
MEAN_EXTRA_EVENTS = 113.0

ROTATION = 8

# On a CPU, the scores of a whole batch at once cost more in page faults than in arithmetic.
CPU_LOSS_CHUNK = 1024


class Batch(NamedTuple):
    ids: Tensor  # [batch, MAX_HISTORY], padded on the right
    times: Tensor  # [batch, MAX_HISTORY + 1]: the history, then the event that follows it
    tokens: Tensor  # where the real tokens are in the flattened batch
    targets: Tensor  # the id that follows each real token


def random_batch(device: torch.device) -> Batch:
    events = MIN_EVENTS + torch.empty(BATCH_SIZE).exponential_(1 / MEAN_EXTRA_EVENTS).long()
    lengths = (events - 2).clamp(max=MAX_HISTORY)
    real = torch.arange(MAX_HISTORY) < lengths[:, None]
    ids = torch.randint(ITEMS, (BATCH_SIZE, MAX_HISTORY + 1))
    gaps = torch.empty(ids.shape).uniform_(0, 12).exp().long()  # from a second to two days
    fields = (ids[:, :-1].contiguous(), gaps.cumsum(1), real.flatten().nonzero()[:, 0], ids[:, 1:][real])
    return Batch(*(field.to(device) for field in fields))


def norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, (WIDTH,), eps=EPSILON)


def unit(x: Tensor) -> Tensor:
    return functional.normalize(x, dim=-1, eps=EPSILON)


def lookup(table: Tensor, index: Tensor) -> Tensor:
    # The backward pass of index_select adds in place; that of table[index] sorts first, and is far slower.
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


class Block(nn.Module):
    """One HSTU block with a single head."""

    def __init__(self) -> None:
        super().__init__()
        self.uvqk = nn.Parameter(0.02 * torch.randn(WIDTH, 4 * WIDTH))
        self.position_bias = nn.Parameter(0.02 * torch.randn(2 * POSITIONS - 1))
        self.time_bias = nn.Parameter(0.02 * torch.randn(TIME_BUCKETS + 1))
        self.output = nn.Linear(WIDTH, WIDTH)
        nn.init.xavier_uniform_(self.output.weight)

    def forward(self, x: Tensor, distances: Tensor, buckets: Tensor, causal_scale: Tensor) -> Tensor:
        u, v, q, k = functional.silu(norm(x) @ self.uvqk).chunk(4, dim=-1)
        # A copy of the small table for each sample spreads the gradient's additions over threads.
        time_bias = self.time_bias.expand(len(x), -1).gather(1, buckets.flatten(1)).view_as(buckets)
        scores = torch.baddbmm(time_bias + lookup(self.position_bias, distances), q, k.mT)
        attended = (functional.silu(scores) * causal_scale) @ v
        update: Tensor = self.output(functional.dropout(u * norm(attended), DROPOUT, self.training))
        return x + update


class Hstu(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Parameter(nn.init.trunc_normal_(torch.empty(ITEMS, WIDTH), std=0.02, a=-0.04, b=0.04))
        self.positions = nn.Parameter(nn.init.xavier_normal_(torch.empty(POSITIONS, WIDTH)))
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))

    def forward(self, ids: Tensor, times: Tensor) -> Tensor:
        """Encodes a padded batch. Padding follows the real tokens, so the causal mask hides it."""
        places = torch.arange(MAX_HISTORY, device=ids.device)
        distances = POSITIONS - 1 + places[None, :] - places[:, None]
        causal_scale = (places[None, :] <= places[:, None]) / POSITIONS
        gaps = (times[:, 1:, None] - times[:, None, :-1]).float().abs_().clamp_(min=1)
        buckets = gaps.log_().div_(0.301).clamp_(max=TIME_BUCKETS).long()

        x = math.sqrt(WIDTH) * lookup(self.items, ids) + self.positions[:MAX_HISTORY]
        x = functional.dropout(x, DROPOUT, self.training)
        for block in self.blocks:
            x = block(x, distances, buckets, causal_scale)
        return x


def sampled_softmax(unit_items: Tensor, encoded: Tensor, targets: Tensor, negatives: Tensor) -> Tensor:
    """The sum of the tokens' losses."""
    # With so few items, one product with all of them beats gathering tokens x negatives x width numbers.
    scores = (unit(encoded) / TEMPERATURE) @ unit_items.T
    candidates = torch.cat([targets[:, None], negatives], dim=1)
    collides = functional.pad(negatives == targets[:, None], (1, 0))
    logits = scores.gather(1, candidates).masked_fill(collides, -5e4)
    return -logits.log_softmax(dim=1)[:, 0].sum()


def make_step(device: torch.device, compiled: bool) -> Callable[[Batch], None]:
    model = Hstu().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, betas=(0.9, 0.98), fused=True)
    encode = torch.compile(model) if compiled else model
    loss_of = torch.compile(sampled_softmax, dynamic=True) if compiled else sampled_softmax

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        encoded = lookup(encode(batch.ids, batch.times).flatten(0, 1), batch.tokens)
        tokens = len(encoded)
        negatives = torch.randint(ITEMS, (tokens, NEGATIVES), device=device)
        unit_items = unit(model.items)
        size = CPU_LOSS_CHUNK if device.type == "cpu" else tokens
        chunks = zip(encoded.split(size), batch.targets.split(size), negatives.split(size), strict=True)
        loss = torch.stack([loss_of(unit_items, *chunk) for chunk in chunks]).sum() / tokens
        loss.backward()
        optimizer.step()

    return step


def time_steps(device: torch.device, compiled: bool, steps: int) -> list[float]:
    """Milliseconds for each step, after one untimed pass over the batches."""
    step = make_step(device, compiled)
    batches = [random_batch(device) for _ in range(ROTATION)]
    times = []
    for number in range(ROTATION + steps):
        start = time.perf_counter()
        step(batches[number % ROTATION])
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return times[ROTATION:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=positive, help="CPU threads (default: PyTorch's choice)")
    parser.add_argument("--compile", action="store_true", help="run the model through torch.compile")
    parser.add_argument("--steps", type=positive, default=2 * ROTATION, help="steps to time")
    arguments = parser.parse_args()

    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device")
    on_gpu = arguments.device != "cpu" and torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    if on_gpu:
        torch.set_float32_matmul_precision("high")
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    torch.manual_seed(1)

    times = time_steps(device, arguments.compile, arguments.steps)
    print(json.dumps({"name": "movielens", "device": device.type, **summary(times, [])}))


if __name__ == "__main__":
    main()
