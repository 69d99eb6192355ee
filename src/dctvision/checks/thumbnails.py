"""Small versions of every picture, which the searches for copies compare."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.dct.algebra import join_blocks
from dctvision.dct.matrices import dct_matrix
from dctvision.dct.tiles import to_planes
from dctvision.loading.loader import Loader
from dctvision.loading.vector_cache import cached_vectors
from dctvision.transforms.crop import Crop

SIDE = 16
THUMBNAIL = np.dtype([("luma", np.uint8, SIDE**2), ("chroma", np.int8, 32)])
WHOLE = Crop(center=1, stretch=True)
_TO_SAMPLES = torch.tensor(np.kron(dct_matrix(8), dct_matrix(8)), dtype=torch.float32)
_BATCH_PIXELS = 1 << 18


def measured(
    data: Dataset,
    measure: Callable[[Tensor], Array],
    vector: np.dtype,
    *,
    title: str,
    size: int,
    crop: Crop = WHOLE,
    version: int = 1,
    **options: Any,
) -> tuple[Array, Array]:
    """Each row's `measure` of its tiles, and whether it has one. Options are a loader's.

    An image is read only if it has changed since last time, or the `version` of `measure` has.
    """
    options |= {"shard": False, "with_rows": True, "skip_errors": True}

    def compute(missing: Dataset) -> Iterator[tuple[Array, Array]]:
        loader = Loader(missing, max(_BATCH_PIXELS // size**2, 32), size, crop=crop, **options)
        with progress(title, len(missing)) as advance:
            for tiles, _, rows in loader:
                yield rows.numpy(), measure(tiles)
                advance(len(rows))

    recipe = repr((measure.__name__, version, str(vector), size, crop))
    return cached_vectors(data, recipe, vector, compute)


def samples_of(tiles: Tensor) -> tuple[Tensor, Tensor]:
    """Luma (N, height, width) from 0 to 255, and chroma (N, 2, height/2, width/2) around 0."""
    samples = (tiles.flatten(-2).float() @ _TO_SAMPLES).unflatten(-1, (8, 8))
    luma, chroma = (join_blocks(plane) for plane in to_planes(samples))
    return luma + 128, chroma


def thumbnails(data: Dataset, **options: Any) -> tuple[Array, Array]:
    """Each row's `THUMBNAIL`, and whether the image can be read. Options are a loader's."""
    title = "Looking for copies"
    return measured(data, _thumbnails, THUMBNAIL, title=title, size=2 * SIDE, **options)


def _thumbnails(tiles: Tensor) -> Array:
    found, (luma, chroma) = np.zeros(len(tiles), THUMBNAIL), samples_of(tiles)
    found["luma"] = avg_pool2d(luma, 2).round().clamp(0, 255).flatten(1).numpy()
    found["chroma"] = avg_pool2d(chroma, 4).round().clamp(-128, 127).flatten(1).numpy()
    return found
