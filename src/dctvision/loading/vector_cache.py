"""One vector per image, such as its features, kept between runs until the file changes.

An image is known by its stamp, a number that changes whenever its bytes may have. The cache is a
set of files, called shards here. Each holds some stamps and then their vectors, and its name ends
in its checksum.
"""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from dctvision.base.cache import cache_folder, keep
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset

Compute = Callable[[Dataset], Iterable[tuple[Array, Array]]]
"""Yields rows of the data that it is given, and their vectors. It leaves out files that fail."""
_SHARD_ROWS = 8192
_STAMP = np.dtype(np.int64)
_MOST_SMALL_SHARDS = 32


def cached_vectors(
    data: Dataset, recipe: str, vector: np.dtype, compute: Compute
) -> tuple[Array, Array]:
    """Return each row's vector, and whether it has one. Only missing vectors are computed.

    `recipe` must name everything but the image that a vector depends on.
    """
    if not len(data):
        return np.zeros(0, vector), np.zeros(0, bool)
    key = f"2 {recipe} {vector}".encode() + data.paths.root
    shards = _Shards(cache_folder("vectors", key), vector)
    stamps, first_row, place = np.unique(
        data.source.stamps(), return_index=True, return_inverse=True
    )
    vectors, known = shards.look_up(stamps)
    missing, unsaved = np.sort(first_row[~known]), np.empty(0, np.int64)
    try:
        for rows, computed in compute(data.subset(missing)) if len(missing) else ():
            at = place[missing[rows]]
            vectors[at], known[at], unsaved = computed, True, np.append(unsaved, at)
            if len(unsaved) >= _SHARD_ROWS:
                shards.add(stamps[unsaved], vectors[unsaved])
                unsaved = unsaved[:0]
    finally:  # Work that was interrupted is not lost.
        if len(unsaved):
            shards.add(stamps[unsaved], vectors[unsaved])
            shards.merge_small()
    return vectors[place], known[place]


class _Shards:
    def __init__(self, folder: Path, vector: np.dtype) -> None:
        self._folder, self._vector = folder, vector

    def look_up(self, stamps: Array) -> tuple[Array, Array]:
        """`stamps` is sorted. Of a shard that has none of them, only the stamps are read."""
        vectors, known = np.zeros(len(stamps), self._vector), np.zeros(len(stamps), bool)
        for file, count in self._counts():
            with suppress(OSError):
                held = np.fromfile(file, _STAMP, count)
                at = np.searchsorted(stamps, held).clip(max=len(stamps) - 1)
                wanted = (stamps[at] == held) & ~known[at]
                if wanted.any():
                    vectors[at[wanted]] = self._read(file, count)[1][wanted]
                    known[at[wanted]] = True
        return vectors, known

    def add(self, stamps: Array, vectors: Array) -> bool:
        order = np.argsort(stamps)  # Sorted stamps are several times quicker to look up.
        content = stamps[order].tobytes() + vectors[order].tobytes()
        return keep(self._folder / f"{uuid.uuid4().hex}.{zlib.crc32(content)}", content)

    def merge_small(self) -> None:
        """Many calls on a few images each would otherwise leave a file each."""
        small = {file: count for file, count in self._counts() if count < _SHARD_ROWS // 8}
        if len(small) > _MOST_SMALL_SHARDS:
            with suppress(OSError):
                stamps, vectors = zip(*map(self._read, small, small.values()), strict=True)
                if self.add(np.concatenate(stamps), np.concatenate(vectors)):
                    for file in small:
                        file.unlink()

    def _counts(self) -> Iterator[tuple[Path, int]]:
        for file in sorted(self._folder.glob("[!.]*")):
            with suppress(OSError):
                yield file, file.stat().st_size // (_STAMP.itemsize + self._vector.itemsize)

    def _read(self, file: Path, count: int) -> tuple[Array, Array]:
        content = file.read_bytes()
        if file.suffix != f".{zlib.crc32(content)}":
            file.unlink()
            raise OSError(f"{file} is damaged.")
        vectors = np.frombuffer(content, self._vector, count, count * _STAMP.itemsize)
        return np.frombuffer(content, _STAMP, count), vectors
