"""What holds many images: an archive, a Parquet file, a store's folder, or memory.

To add a source, subclass `Container`, or `Archive` for a kind of file, and name the latter in
`archives.KINDS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dctvision.common.arrays import Array
from dctvision.sources.stored import Piece


class Found(NamedTuple):
    """What a container knows of some of its images without reading them, an entry for each."""

    members: Array
    """The container's own number for the image, or -1 if it has none of that name."""
    chunks: Array | None = None
    """Where single reads are slow, the chunk of images that must be loaded to get this one."""
    chunk_bytes: Array | None = None
    """The size of that chunk."""
    spans: Array | None = None
    """(image, 2): the offset and size of each image that lies uncompressed in the local file
    `location`, and zeros for the others. The loader's kernels read these without Python."""


class Container(ABC):
    location: str
    loads_at_once = 1
    why_missing = "there is no such file."

    @abstractmethod
    def find(self, names: Sequence[str]) -> Found:
        """Look up images by their names, which are locations relative to this container."""

    @abstractmethod
    def stamps(self, members: Array) -> Array:
        """An int64 for each, which changes whenever its bytes may have."""

    @abstractmethod
    def piece(self, member: int, chunk: Any) -> Piece:
        """One image's bytes, given its loaded chunk if it has one. It may raise `ImageError`."""

    def load(self, chunk: int) -> Any:
        """Read a chunk."""
        raise NotImplementedError

    def check(self) -> None:  # noqa: B027
        """Raise `InputError` if what `find` said may no longer hold."""


def numbers_of(names: Sequence[str], among: Sequence[str]) -> Array:
    """The place of each name in `among`, or -1."""
    places = dict(zip(among, range(len(among)), strict=True))
    return np.array([places.get(name, -1) for name in names], np.int64)
