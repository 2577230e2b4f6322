"""From Python's values to the TOML that the job reader takes."""

import datetime
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_LEVELS = 32


def _quoted(text: str) -> str:
    # JSON's escapes are TOML's too, but it leaves DEL as it is.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def key_text(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"expected a text as a key, found {key!r}")
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _quoted(key)


def value_text(value: Any, key: str, level: int = 0) -> str:
    """On one line. An entry of a mapping is left out if it is None."""
    if level > _MOST_LEVELS:
        raise TypeError(f"{key}: at most {_MOST_LEVELS} tables and lists may be nested")
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise TypeError(f"{key}: {value} does not fit 64 bits")
        return str(int(value))
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        entries = [
            f"{key_text(name)} = {value_text(entry, f'{key}.{name}', level + 1)}"
            for name, entry in value.items()
            if entry is not None
        ]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(value_text(entry, key, level + 1) for entry in value) + "]"
    raise TypeError(f"{key}: a job cannot hold {type(value).__name__}")


def assignments(overrides: Mapping[str, Any] | None) -> list[str]:
    """As `--set` takes them."""
    if overrides is None:
        return []
    if not isinstance(overrides, Mapping) or not all(isinstance(key, str) for key in overrides):
        raise TypeError('overrides: expected a mapping such as {"train.epochs": 3}')
    return [f"{key}={value_text(value, key)}" for key, value in overrides.items()]
