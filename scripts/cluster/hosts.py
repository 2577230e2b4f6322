"""Hosts, and the files that list them."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from cluster.console import BadInputError

# A name reaches ssh as an argument, where a leading dash would make it an option.
HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
MOST_SLOTS = 65536


@dataclass(frozen=True)
class Host:
    name: str
    slots: int | None = None  # None: one for each GPU, or else one.


def read_host_file(path: Path) -> list[Host]:
    """A host that is listed several times has the sum of its lines, as in Open MPI and PBS."""
    hosts: dict[str, Host] = {}
    for number, line in enumerate(_read_text(path).splitlines(), start=1):
        entry = line.partition("#")[0].strip()
        if not entry:
            continue
        try:
            host = _parse_entry(entry)
        except ValueError as error:
            raise BadInputError(f"{path}:{number}: {error}") from None
        if host.name in hosts:
            host = Host(host.name, (hosts[host.name].slots or 1) + (host.slots or 1))
        hosts[host.name] = host
    if not hosts:
        raise BadInputError(f"{path} names no host")
    return list(hosts.values())


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BadInputError(f"cannot read the host file {path}: {error.strerror}") from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _parse_entry(entry: str) -> Host:
    address, *settings = re.sub(r"\s*([=:])\s*", r"\1", entry).split()
    name, colon, count = address.partition(":")
    if "@" in name:
        raise ValueError(f"{name!r} names a user; set that in ssh's configuration")
    if not HOST_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a host name")

    counts = {"slots": _parse_count(count)} if colon else {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        key = key.replace("-", "_")
        if not equals or key not in ("slots", "max_slots"):
            raise ValueError(f"expected slots=N after the host, but found {setting!r}")
        if key in counts:
            raise ValueError(f"the {key} of {name} are given twice")
        counts[key] = _parse_count(value)
    return Host(name, min(counts.values(), default=None))


def _parse_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_SLOTS:
        raise ValueError(f"slots must be a whole number from 1 to {MOST_SLOTS}, not {text!r}")
    return int(text)
