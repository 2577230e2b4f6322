"""Jobs, from files or from calls."""

import functools
import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from shoal import _toml
from shoal._checking import wrong_type
from shoal._loading import native

PathName: TypeAlias = str | os.PathLike[str]
Overrides: TypeAlias = Mapping[str, Any] | None


def path_names(paths: PathName | Sequence[PathName]) -> list[str]:
    if not isinstance(paths, str | os.PathLike | list | tuple):
        raise wrong_type("paths", "a path or a list of paths", paths)
    return [os.fsdecode(path) for path in (paths if isinstance(paths, list | tuple) else [paths])]


@functools.cache
def _path_keys() -> list[list[str]]:
    return [key["key"].split(".") for key in json.loads(native.keys())["keys"] if "paths" in key["types"]]


def _keys_like(pattern: list[str], table: Any) -> Iterator[list[str]]:
    """Those that are set. In the pattern, NAME stands for any."""
    if not pattern:
        yield []
    elif isinstance(table, dict):
        for name in (name for name in table if pattern[0] in (name, "NAME")):
            yield from ([name, *rest] for rest in _keys_like(pattern[1:], table[name]))


class Job:
    """The keys of a job file. They are checked when the job is used.

    `Job(seed=2, train={"epochs": 3})` takes the file's top level as keywords.
    """

    def __init__(self, **keys: Any) -> None:
        self._options = native.Options.from_text("", "")
        self.update({_toml.key_text(key): value for key, value in keys.items() if value is not None})

    @classmethod
    def _of(cls, options: Any) -> "Job":
        job = cls()
        job._options = options
        return job

    @classmethod
    def load(cls, path: PathName, overrides: Overrides = None) -> "Job":
        """Reads a job file. `overrides` maps dotted keys to values, as `--set` does."""
        job = cls._of(native.Options.from_file(os.fspath(path)))
        job.update(overrides)
        return job

    @classmethod
    def from_toml(cls, text: str) -> "Job":
        """Relative paths start from the working directory."""
        return cls._of(native.Options.from_text(text, "the job"))

    @classmethod
    def for_data(cls, files: PathName | Sequence[PathName], *, label: str | None = None) -> "Job":
        """The job that `shoal init` makes for some files, globs or folders."""
        return cls._of(native.Options.for_data(path_names(files), label or ""))

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __getitem__(self, key: str) -> Any:
        """A copy of what a dotted key has been given. A layer goes by its name."""
        value: Any = self.to_dict()
        for part in key.split("."):
            if isinstance(value, list):
                value = {member.get("name"): member for member in value if isinstance(member, dict)}
            if not isinstance(value, dict) or part not in value:
                raise KeyError(key)
            value = value[part]
        return value

    def __delitem__(self, key: str) -> None:
        """Gives a key its default again."""
        parts = key.split(".")
        if key not in self or (len(parts) == 2 and parts[0] == "layers"):
            raise KeyError(key)
        self._options.erase(parts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __contains__(self, key: str) -> bool:
        try:
            self[key]
        except KeyError:
            return False
        return True

    def update(self, overrides: Overrides) -> None:
        """Sets several dotted keys, or none if one is refused."""
        options = self._options.clone()
        for assignment in _toml.assignments(overrides):
            options.set(assignment)
        self._options = options

    def column(self, name: str, type: str, *, source: Any = None, **keys: Any) -> str:
        """Adds a column of the data, and returns its name. `source` is the key `from`."""
        self[f"data.columns.{_toml.key_text(name)}"] = {"type": type, "from": source, **keys}
        return name

    def table(self, name: str, dim: int, **keys: Any) -> str:
        """Adds an embedding table, and returns its name."""
        self[f"tables.{_toml.key_text(name)}"] = {"dim": dim, **keys}
        return name

    def layer(self, type: str, *inputs: str, name: str | None = None, **keys: Any) -> str:
        """Adds a layer, and returns its name, which later layers take as an input.

        Without a name it is the type, with a number from the second of a type on.
        """
        if name is None:
            taken = {layer.get("name") for layer in self.to_dict().get("layers", [])}
            numbered = (type if count == 1 else f"{type}{count}" for count in range(1, len(taken) + 2))
            name = next(candidate for candidate in numbered if candidate not in taken)
        layer = Job(name=name, type=type, inputs=inputs, **keys)
        self._options.append("layers", layer._options)
        return name

    def copy(self) -> "Job":
        return self._of(self._options.clone())

    def __copy__(self) -> "Job":
        return self.copy()

    def __deepcopy__(self, _memo: object) -> "Job":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Job.from_toml, (self.to_toml(),)

    def to_toml(self) -> str:
        """A job file that means the same wherever it is saved, as its paths are absolute."""
        options, given = self._options.clone(), self.to_dict()
        for pattern in _path_keys():
            for key in _keys_like(pattern, given):
                options.make_absolute(key)
        return str(options.to_toml())

    def to_dict(self) -> dict[str, Any]:
        return tomllib.loads(self._options.to_toml())

    def __repr__(self) -> str:
        return f"shoal.Job.from_toml({self._options.to_toml()!r})"


def as_job(job: Job | PathName) -> Job:
    if isinstance(job, Job):
        return job
    if isinstance(job, str | os.PathLike):
        return Job.load(job)
    raise TypeError(f"job: expected a Job or the path of a job file, found {type(job).__name__}")
