"""Facts from an image file's bytes, such as its digest or its header, kept in the cache."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dctvision.base.console import progress
from dctvision.base.errors import ImageError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.loading.vector_cache import cached_vectors

_CHUNK_ROWS, _THREADS = 256, 4


def from_bytes(
    data: Dataset, recipe: str, vector: np.dtype, measure: Callable[[bytes], Any], title: str
) -> tuple[Array, Array]:
    """Apply `measure` to each row's bytes, or take its earlier result from the cache.

    Returns the results, and whether each row has one. A row has none if its file cannot be read or
    `measure` returns None. `recipe` names the measure in the cache, and `title` in the progress
    bar.
    """

    def compute(missing: Dataset) -> Iterator[tuple[Array, Array]]:
        source = missing.source
        rows = source.in_stored_order(np.arange(len(missing)))

        def measure_row(row: int) -> Any:
            try:
                return measure(source.read(row))
            except ImageError:
                return None

        def measure_all(chunk: Array) -> tuple[Array, Array]:
            found = [measure_row(row) for row in chunk.tolist()]
            known = [each is not None for each in found]
            return chunk[known], np.array([each for each in found if each is not None], vector)

        chunks = np.array_split(rows, -(-len(rows) // _CHUNK_ROWS))
        with (
            source.reading(rows),
            progress(title, len(missing)) as advance,
            ThreadPoolExecutor(_THREADS) as pool,
        ):
            for chunk, found in zip(chunks, pool.map(measure_all, chunks), strict=True):
                yield found
                advance(len(chunk))

    return cached_vectors(data, recipe, vector, compute)
