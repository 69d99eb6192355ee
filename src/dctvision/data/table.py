"""Paths and labels in flat arrays, so that a million rows are a few objects."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from dctvision.native.jit import Array

SPLITS = ["train", "val", "test"]
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
INFERRED = "inferred: "  # Starts the name of every context that we, not the user, assigned.
_CHUNK_ROWS = 256  # Few enough that the garbage collector never has many slices to look at.
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True, eq=False)
class Paths:
    """Absolute paths. Indexing gives strings."""

    names: Array
    """The bytes of all paths, each ending in NUL."""
    spans: Array
    """(row, 2): where each starts and ends."""
    root: bytes
    """A folder that holds them all."""

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, row: int) -> str:
        start, end = self.spans[row]
        return os.fsdecode(self.names[start : end - 1].tobytes())

    def __iter__(self) -> Iterator[str]:
        names = self.names.data
        for chunk in range(0, len(self), _CHUNK_ROWS):
            starts, ends = self.spans[chunk : chunk + _CHUNK_ROWS].T.tolist()
            joined = b"".join(map(names.__getitem__, map(slice, starts, ends)))
            yield from os.fsdecode(joined).split("\0")[:-1]

    def holds(self, file: Path) -> bool:
        return file.exists() and str(file.resolve()) in map(os.path.realpath, self)

    def take(self, rows: Array) -> "Paths":
        return Paths(self.names, self.spans[rows], self.root)


class PathsBuilder:
    def __init__(self) -> None:
        self._names = bytearray()
        self._ends = [np.zeros(1, np.int64)]
        self._extremes: list[str] = []

    def extend(self, paths: Sequence[str]) -> Self:
        if paths:
            names = os.fsencode("\0".join(paths) + "\0")
            ends = np.flatnonzero(np.frombuffer(names, np.uint8) == 0)
            self._ends.append(ends + 1 + len(self._names))
            self._names += names
            self._extremes += [min(paths), max(paths)]
        return self

    def finish(self) -> Paths:
        edges = np.concatenate(self._ends)
        root = os.path.dirname(os.path.commonprefix(self._extremes))  # noqa: RUF071
        names = np.frombuffer(self._names, np.uint8)
        return Paths(names, np.stack([edges[:-1], edges[1:]], 1), os.fsencode(root))


def tidy(name: str) -> str:
    """One spelling for names that look alike."""
    return unicodedata.normalize("NFC", name.strip())


def in_order(names: Iterable[str]) -> list[str]:
    """Sort names, by value if all are numbers."""
    ordered = sorted(set(names))
    return sorted(ordered, key=float) if all(map(NUMBER.fullmatch, ordered)) else ordered


@dataclass(frozen=True, eq=False)
class Column:
    """A name for each row: `names[codes[row]]`."""

    codes: Array
    names: list[str]

    @staticmethod
    def of(values: Sequence[str], codes: Array | None = None) -> "Column":
        """The column `values[codes]`, or else `values`, with its distinct names in order."""
        names = in_order(values)
        number = {name: code for code, name in enumerate(names)}
        numbers = np.fromiter(map(number.__getitem__, values), np.int32, len(values))
        return Column(numbers if codes is None else numbers[codes], names)

    def renamed(self, names: list[str]) -> "Column":
        """The same values, numbered by their place in `names`; -1 if they have none."""
        number = {name: code for code, name in enumerate(names)}
        numbers = np.array([number.get(name, -1) for name in self.names], np.int32)
        return Column(numbers[self.codes], list(names))

    def used(self) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def values(self) -> Array:
        return np.array(self.names, object)[self.codes]


@dataclass(frozen=True, eq=False)
class Table:
    """What a folder or a manifest says: paths, and any of `label`, `context` and `split`."""

    paths: Paths
    columns: dict[str, Column] = field(default_factory=dict)

    def take(self, rows: Array) -> "Table":
        columns = {key: Column(c.codes[rows], c.names) for key, c in self.columns.items()}
        return Table(self.paths.take(rows), columns)
