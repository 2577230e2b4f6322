#!/usr/bin/env python3
"""Times the work of `shoal bench moe` in PyTorch, with its grouped GEMM, eager and compiled. Needs a GPU."""

import argparse
import json
from collections.abc import Callable

import torch
from common import summary, time_shoal

TOKENS, WIDTH, HIDDEN, EXPERTS, TOP_K = 65536, 512, 1024, 16, 2
REPEATS, TIMINGS = 10, 15

Mixture = Callable[..., tuple[torch.Tensor, torch.Tensor]]


def mixture(
    x: torch.Tensor, router: torch.Tensor, bias: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the aux loss."""
    scores = (x @ router).float().softmax(1)
    chosen = (scores + bias).topk(TOP_K).indices
    weights = scores.gather(1, chosen)
    weights = weights / weights.sum(1, keepdim=True)
    experts, order = chosen.flatten().sort(stable=True)
    ends = torch.searchsorted(experts, torch.arange(1, EXPERTS + 1, device=x.device)).int()
    gate, value = torch._grouped_mm(x[order // TOP_K], up, ends).chunk(2, dim=1)
    outputs = torch._grouped_mm(torch.nn.functional.silu(gate) * value, down, ends)
    places = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
    y = (outputs[places].view(TOKENS, TOP_K, WIDTH) * weights[..., None].to(x.dtype)).sum(1)
    counts = ends.diff(prepend=ends.new_zeros(1))
    return y, 0.01 * EXPERTS * (scores.mean(0) * counts / TOKENS).sum()


def time_steps(function: Mixture, is_skewed: bool) -> list[float]:
    def normal(*shape: int, deviation: float = 1) -> torch.Tensor:
        return (deviation * torch.randn(shape, device="cuda")).bfloat16().requires_grad_()

    x, dy = normal(TOKENS, WIDTH), normal(TOKENS, WIDTH).detach()
    router = normal(WIDTH, EXPERTS, deviation=0.06)
    up = normal(EXPERTS, WIDTH, 2 * HIDDEN, deviation=0.036)
    down = normal(EXPERTS, HIDDEN, WIDTH, deviation=0.036)
    bias = torch.zeros(EXPERTS, device="cuda")
    bias[0] = float(is_skewed)

    times = []
    for _ in range(1 + TIMINGS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(REPEATS):
            y, loss = function(x, router, bias, up, down)
            torch.autograd.grad([y, loss], [x, router, up, down], [dy, None])
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / REPEATS)
    return times[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shoal", help="the program, to time it in the same run")
    options = parser.parse_args()
    functions: dict[str, Mixture] = {"eager": mixture, "compiled": torch.compile(mixture)}
    for name in ("moe", "moe-skewed"):
        ours = [time_shoal(options.shoal, name, "cuda", 8)] if options.shoal else []
        for mode, function in functions.items():
            times = time_steps(function, is_skewed=name == "moe-skewed")
            print(json.dumps({"name": name, "mode": mode} | summary(times, ours)), flush=True)


if __name__ == "__main__":
    main()
