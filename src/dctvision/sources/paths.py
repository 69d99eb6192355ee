"""The locations of images in flat arrays, so that a million rows are a few objects."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dctvision.common.arrays import Array
from dctvision.sources.locations import SECRETS, is_url, nearest

MEMORY = "memory://"
_CHUNK_ROWS = 256  # Few enough that the garbage collector never has many slices to look at.


class Held(list[Any]):
    """The bytes of images in memory. Number 7 has the location `memory://7`."""

    stamps: Array | None = None


@dataclass(frozen=True, eq=False)
class Paths:
    """Absolute paths or URLs. Indexing gives strings."""

    names: Array
    """The bytes of all paths, each ending in NUL."""
    spans: Array
    """(row, 2): where each starts and ends."""
    root: bytes
    """A folder that holds them all, or nothing if they lie in several stores."""
    held: Held = field(default_factory=Held)
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each shard when its labels were read. Its images must come from the same."""
    memo: dict[str, Any] = field(default_factory=dict, repr=False)
    """What has been worked out for these rows. It is not pickled."""
    shared_memo: dict[str, Any] = field(default_factory=dict, repr=False)
    """What has been worked out for all of `names`, and so for every subset."""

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

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Another process needs the signatures of these URLs to read them."""
        root = os.fsdecode(self.root)
        secrets = {
            url: secret
            for url, secret in SECRETS.items()
            if url.startswith(root) or root.startswith(url.removesuffix("@"))
        }
        return vars(self) | {"memo": {}}, secrets

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, str]]) -> None:
        vars(self).update(state[0])
        SECRETS.update(state[1] | SECRETS)

    def holds(self, file: Path) -> bool:
        """Whether a local file is one of these images, or an archive that holds one."""
        if not file.exists():
            return False
        stored = (nearest(path, os.path.exists) for path in self if not is_url(path))
        return any(map(file.samefile, stored))  # Names cannot tell, where a disk ignores case.

    def take(self, rows: Array) -> "Paths":
        return replace(self, spans=self.spans[rows], memo={})


class PathsBuilder:
    def __init__(self) -> None:
        self._names = bytearray()
        self._ends = [np.zeros(1, np.int64)]
        self._extremes: list[str] = []
        self._held = Held()

    def extend(self, paths: Sequence[Any]) -> Self:
        """Add locations. Anything that is not a string is taken as an image's bytes."""
        if paths:
            if set(map(type, paths)) != {str}:
                paths = [path if isinstance(path, str) else self._hold(path) for path in paths]
            names = os.fsencode("\0".join(paths) + "\0")
            ends = np.flatnonzero(np.frombuffer(names, np.uint8) == 0)
            self._ends.append(ends + 1 + len(self._names))
            self._names += names
            self._extremes += [min(paths), max(paths)]
        return self

    def finish(self, versions: dict[str, str] | None = None) -> Paths:
        edges = np.concatenate(self._ends)
        shared = os.path.commonprefix(self._extremes)  # noqa: RUF071
        root = os.path.dirname(shared) if os.path.isabs(shared) else shared.rpartition("/")[0]
        names, spans = np.frombuffer(self._names, np.uint8), np.stack([edges[:-1], edges[1:]], 1)
        return Paths(names, spans, os.fsencode(root), self._held, versions or {})

    def _hold(self, content: Any) -> str:
        can_change = isinstance(content, bytearray | memoryview)
        self._held.append(bytes(content) if can_change else content)
        return f"{MEMORY}{len(self._held) - 1}"
