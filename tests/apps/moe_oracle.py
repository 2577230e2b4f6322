"""docs/experts.md written out in PyTorch, in float64 and with automatic gradients."""

import math
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch.nn.functional import relu, silu


def best(values, count):
    """The indices of the largest, and of equal ones the first."""
    return sorted(range(len(values)), key=lambda i: (-values[i], i))[:count]


@dataclass
class Routed:
    output: torch.Tensor
    aux_loss: torch.Tensor
    z_loss: torch.Tensor
    counts: torch.Tensor
    dropped: int


@dataclass
class Moe:
    experts: int
    hidden_dim: int
    top_k: int = 2
    gate: str = "softmax"
    activation: str = "swiglu"
    renormalize: bool = True
    weight_scale: float = 1
    one_per_group: bool = False
    groups: int = 1
    kept_groups: int = 1
    capacity_factor: float = 0
    drop_order: str = "position"
    shared_experts: int = 0
    aux_weight: float = 0.01
    z_weight: float = 0
    bias_rate: float = 0

    def expert(self, x, up, down):
        if self.activation == "swiglu":
            gate, value = (x @ up).chunk(2, dim=-1)
            return (silu(gate) * value) @ down
        return {"silu": silu, "relu": relu}[self.activation](x @ up) @ down

    def choose(self, merits):
        if self.one_per_group:
            size = self.experts // self.top_k
            return [
                first + best(merits[first : first + size], 1)[0] for first in range(0, self.experts, size)
            ]
        size = self.experts // self.groups
        bands = [merits[first : first + size] for first in range(0, self.experts, size)]
        counted = max(1, self.top_k // self.kept_groups)
        kept = best([sum(sorted(band)[-counted:]) for band in bands], self.kept_groups)
        return best([merit if e // size in kept else -math.inf for e, merit in enumerate(merits)], self.top_k)

    def within_capacity(self, chosen, weights):
        capacity = math.ceil(Fraction(str(self.capacity_factor)) * chosen.numel() / self.experts)
        kept = torch.zeros_like(weights)
        for expert in range(self.experts):
            queue = (chosen == expert).nonzero().tolist()
            if self.drop_order == "probs":
                queue.sort(key=lambda at: (-weights[at[0], at[1]].item(), at[0]))
            else:
                queue.sort(key=lambda at: (at[1], at[0]))
            for token, slot in queue[:capacity]:
                kept[token, slot] = 1
        return kept

    def __call__(self, x, own, training):
        tokens = len(x)
        logits = x @ own["router.weight"]
        banded = logits.view(tokens, self.top_k if self.one_per_group else 1, -1)
        scores = banded.softmax(-1) if self.gate == "softmax" else banded.sigmoid()
        probabilities = (scores / scores.sum(-1, keepdim=True)).flatten(1)
        scores = scores.flatten(1)
        chosen = torch.tensor([self.choose(row) for row in (scores + own.get("router.bias", 0)).tolist()])
        weights = scores.gather(1, chosen)
        weights = self.weight_scale * (
            weights / weights.sum(1, keepdim=True) if self.renormalize else weights
        )
        drops = training and self.capacity_factor > 0
        kept = self.within_capacity(chosen, weights) if drops else torch.ones_like(weights)

        stack = zip(own["experts.up"], own["experts.down"], strict=True)
        outputs = torch.stack([self.expert(x, up, down) for up, down in stack], dim=1)
        output = (outputs[torch.arange(tokens)[:, None], chosen] * (kept * weights)[..., None]).sum(1)
        if self.shared_experts:
            output = output + self.expert(x, own["shared.up"], own["shared.down"])

        counts = chosen.flatten().bincount(minlength=self.experts)
        factor = self.experts / (self.top_k if self.one_per_group else 1)
        aux_loss = factor * (probabilities.mean(0) * counts / tokens).sum()
        return Routed(output, aux_loss, logits.logsumexp(1).square().mean(), counts, int((1 - kept).sum()))


def under(parameters, stem):
    return {
        name.removeprefix(f"{stem}."): value
        for name, value in parameters.items()
        if name.startswith(f"{stem}.")
    }


def linear(x, own):
    return x @ own["weight"] + own.get("bias", 0)


def multi_task(x, levels, tasks):
    """Each level's parameters say how many experts of how many layers it has."""

    def experts(stream, own):
        outputs = []
        while expert := under(own, len(outputs)):
            outputs.append(stream)
            for layer in range(len(expert) // 2):
                outputs[-1] = linear(outputs[-1], under(expert, layer)).tanh()
        return outputs

    def mix(stream, members, own):
        return (torch.stack(members, 2) * linear(stream, under(own, "gate")).softmax(1)[:, None]).sum(2)

    streams = dict.fromkeys([*tasks, "shared"], x)
    for level in levels:
        outputs = {name: experts(stream, under(level, name)) for name, stream in streams.items()}
        members = {task: outputs[task] + outputs["shared"] for task in tasks}
        if level is not levels[-1]:
            members["shared"] = [output for some in outputs.values() for output in some]
        streams = {name: mix(streams[name], some, under(level, name)) for name, some in members.items()}
    return streams
