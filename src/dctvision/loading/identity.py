"""Which image a row holds, wherever it is stored: the SHA-256 of its bytes."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dctvision.base.console import progress
from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.vector_cache import cached_vectors

DIGEST = np.dtype("S32")
_CHUNK_ROWS = 256


def digests(data: Dataset) -> Array:
    """Each row's `DIGEST`, or an empty one if it cannot be read. Unchanged files are read once."""
    return cached_vectors(data, "sha256 1", DIGEST, _compute)[0]


def _compute(data: Dataset) -> Iterator[tuple[Array, Array]]:
    source = data.source
    rows = source.in_stored_order(np.arange(len(data)))

    def digest(row: int) -> bytes:
        try:
            return hashlib.sha256(source.read(row)).digest()
        except ImageError:
            return b""

    def digest_all(chunk: Array) -> tuple[Array, Array]:
        found = np.array([digest(row) for row in chunk.tolist()], DIGEST)
        return chunk[found != b""], found[found != b""]

    chunks = np.array_split(rows, -(-len(rows) // _CHUNK_ROWS))
    with (
        source.reading(rows),
        progress("Reading images", len(data)) as advance,
        ThreadPoolExecutor(4) as pool,
    ):
        for done, found in pool.map(digest_all, chunks):
            yield done, found
            advance(len(done))
