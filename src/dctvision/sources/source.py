"""The one thing that every kind of storage does for the loader: turn rows into bytes."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from dctvision.base.image_files import read_image_file
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.sources.paths import Paths

IN_MEMORY = -1
WHOLE_FILE = -1


class Extents(NamedTuple):
    """Where some images' bytes are, as plain arrays that a kernel can follow without Python."""

    names: Array
    """uint8: the paths of local files, each ending in NUL."""
    places: Array
    """int64 (image, 3): where the file's path starts in `names`, an offset in that file, and a
    size or `WHOLE_FILE`. If the first is `IN_MEMORY`, the offset is a memory address. If the size
    is 0, the loader calls `Source.read`, which gives the bytes or says why there are none."""
    owner: object = None
    """Whatever must stay alive for those addresses and files to stay valid."""

    @staticmethod
    def in_memory(contents: Sequence[bytes | bytearray | memoryview]) -> "Extents":
        """The extents of images whose bytes are already in memory. Nothing is copied."""
        arrays = [np.frombuffer(content, np.uint8) for content in contents]
        places = np.array([(IN_MEMORY, each.ctypes.data, each.size) for each in arrays], np.int64)
        return Extents(np.empty(0, np.uint8), places, arrays)


class Source:
    """Loose local files. Other storage overrides what it does differently.

    Loader threads call `fetch` and `read` at the same time, and both may block.
    """

    windowed = False
    """Whether a fully random order is slow to read, so that orders should come from `shuffled`."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths

    def fetch(self, rows: Array) -> Extents:
        """Make these rows' bytes available to a kernel."""
        places = np.zeros((len(rows), 3), np.int64)
        places[:, 0], places[:, 2] = self.paths.spans[rows, 0], WHOLE_FILE
        return Extents(self.paths.names, places)

    def read(self, row: int) -> bytes:
        """One image's bytes. Raises `ImageError` if that image alone cannot be had."""
        return read_image_file(self.paths[row])

    def stamps(self) -> Array:
        """An int64 per row that changes whenever its bytes may have. It reads no image."""
        return np.fromiter(map(file_stamp, self.paths), np.int64, len(self.paths))

    def shuffled(self, rows: Array, *seeds: int) -> Array:
        """The rows in a random order that is cheap to read, which depends on the seeds alone.

        A row may be given several times, as a weighted sampler draws it.
        """
        return rows[permutation(len(rows), *seeds)]

    def in_stored_order(self, rows: Array) -> Array:
        """The rows in the order that is cheapest to read."""
        return rows

    @contextmanager
    def reading(self, rows: Array) -> Iterator[None]:
        """Announce the rows that this process will fetch within the block, in their order."""
        yield


def file_stamp(path: str) -> int:
    name = os.fsencode(path)
    try:
        status = os.stat(name)
    except OSError:
        return stamp_of(name)
    return stamp_of(
        b"%b\0%d %d %d" % (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


def stamp_of(identity: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest(), signed=True)
