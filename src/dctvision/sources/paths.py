"""The locations of images in flat arrays, so that a million rows are a few objects."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from dctvision.common.arrays import Array

_CHUNK_ROWS = 256  # Few enough that the garbage collector never has many slices to look at.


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
