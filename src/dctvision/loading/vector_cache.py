"""One vector per image, such as its features, kept between runs until the file changes."""

import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from dctvision.base.cache import cache_folder, make_room
from dctvision.base.files import replacing
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset

Compute = Callable[[Dataset], Iterable[tuple[Array, Array]]]
"""Yields rows of the data that it is given, and their vectors. It leaves out files that fail."""
_SHARD_ROWS = 8192


def cached_vectors(
    data: Dataset, recipe: str, vector: np.dtype, compute: Compute
) -> tuple[Array, Array]:
    """Return each row's vector, and whether it has one. `recipe` is all that they depend on."""
    if not len(data):
        return np.zeros(0, vector), np.zeros(0, bool)
    folder = cache_folder("vectors", recipe.encode() + data.paths.root)
    entry = np.dtype([("file", np.int64), ("vector", vector)])
    files = data.source.stamps()
    distinct, first_row, place = np.unique(files, return_index=True, return_inverse=True)
    vectors, known = np.zeros(len(distinct), vector), np.zeros(len(distinct), bool)
    for shard in _read_shards(folder, entry):
        at = np.searchsorted(distinct, shard["file"]).clip(max=len(distinct) - 1)
        wanted = distinct[at] == shard["file"]
        vectors[at[wanted]], known[at[wanted]] = shard["vector"][wanted], True
    missing, unsaved = np.sort(first_row[~known]), np.empty(0, np.int64)
    for rows, computed in compute(data.subset(missing)) if len(missing) else ():
        at = place[missing[rows]]
        vectors[at], known[at], unsaved = computed, True, np.append(unsaved, at)
        if len(unsaved) >= _SHARD_ROWS:
            _write_shard(folder, entry, distinct[unsaved], vectors[unsaved])
            unsaved = unsaved[:0]
    if len(unsaved):
        _write_shard(folder, entry, distinct[unsaved], vectors[unsaved])
    return vectors[place], known[place]


def _read_shards(folder: Path, entry: np.dtype) -> Iterator[Array]:
    """A shard's name ends in its checksum. Damaged ones are deleted."""
    for file in sorted(folder.glob("[!.]*")):
        with suppress(OSError):
            content = file.read_bytes()
            if file.suffix == f".{zlib.crc32(content)}":
                yield np.frombuffer(content, entry)
            else:
                file.unlink()


def _write_shard(folder: Path, entry: np.dtype, files: Array, vectors: Array) -> None:
    shard = np.empty(len(files), entry)
    shard["file"], shard["vector"] = files, vectors
    content = shard.tobytes()
    with suppress(OSError):
        if make_room(folder, len(content)):
            with replacing(folder / f"{uuid.uuid4().hex}.{zlib.crc32(content)}") as partial:
                partial.write_bytes(content)
