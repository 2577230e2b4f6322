"""How many ranks go on which hosts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cluster.console import count_of
from cluster.survey import ReadyHost

MOST_HOSTS_NAMED = 8


@dataclass(frozen=True)
class Placement:
    ranks_of_hosts: dict[str, int]
    on_gpus: bool
    crowded: bool  # Some host has more ranks than CPUs.

    @property
    def ranks(self) -> int:
        return sum(self.ranks_of_hosts.values())

    def __str__(self) -> str:
        names = list(self.ranks_of_hosts)
        hosts = ", ".join(names) if len(names) <= MOST_HOSTS_NAMED else count_of(len(names), "host")
        return f"{count_of(self.ranks, 'rank')} on {hosts}"


def place(ranks: int, hosts: Sequence[ReadyHost]) -> Placement:
    """Fills the hosts in their order, which keeps neighbouring ranks together and the last hosts spare."""
    ranks_of_hosts = {}
    left = ranks
    for host in hosts:
        if left > 0:
            ranks_of_hosts[host.name] = min(host.slots, left)
            left -= ranks_of_hosts[host.name]
    return Placement(
        ranks_of_hosts,
        on_gpus=all(host.gpus > 0 for host in hosts),
        crowded=any(ranks_of_hosts.get(host.name, 0) > host.cpus for host in hosts),
    )
