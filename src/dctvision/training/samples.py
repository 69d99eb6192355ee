"""A sample of a data set as thumbnails, and what it shows about the ends of the pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dctvision.base.console import progress
from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, place_in_group
from dctvision.data.dataset import Dataset
from dctvision.loading.loader import Loader
from dctvision.training import mirrors
from dctvision.training.descriptors import THUMBNAIL_PX, textures

SAMPLE, _LEAST_PER_CLASS, _MOST_PER_CLASS = 600, 12, 100
_MOST_CLASSES = 1000  # The search for mirror pairs needs memory for every pair of them.
_LEAST_GAIN = 0.15  # Of accuracy.


def sample_rows(data: Dataset, classes: Sequence[int]) -> Array:
    """The rows of the same number of each class, so that a rare class counts too."""
    if not classes:
        return np.sort(permutation(len(data), 0)[:SAMPLE])
    each = np.clip(SAMPLE // len(classes), _LEAST_PER_CLASS, _MOST_PER_CLASS)
    return np.flatnonzero(np.isin(data.labels, classes) & (place_in_group(data.labels, 0) < each))


class Thumbnails:
    """A `mirrors.Sample` that reads each picture once. Options are a loader's."""

    def __init__(self, data: Dataset, **options: Any) -> None:
        fixed = {"index": False, "shard": False, "skip_errors": True, "with_rows": True}
        self._data = data
        self._options: dict[str, Any] = options | fixed | {"output": "rgb"}
        self._pictures: dict[int, Array] = {}
        self._tried: set[int] = set()

    def __call__(self, classes: Sequence[int]) -> tuple[Array, Array]:
        rows = sample_rows(self._data, classes[:_MOST_CLASSES]).tolist()
        if new := [row for row in rows if row not in self._tried]:
            self._read(self._data.source.in_stored_order(np.array(new)))
        if not (rows := [row for row in rows if row in self._pictures]):
            raise InputError(f"None of a sample of the images in {self._data.name} can be read.")
        return np.stack([self._pictures[row] for row in rows]), self._data.labels[rows]

    def _read(self, rows: Array) -> None:
        self._tried.update(rows.tolist())
        loader = Loader(self._data.subset(rows), 32, THUMBNAIL_PX, **self._options)
        with progress("Looking at the pictures", len(rows)) as advance:
            for pixels, _, places in loader:
                done = rows[places.numpy()].tolist()
                self._pictures.update(zip(done, pixels.numpy(), strict=True))
                advance(len(done))


def are_ends_telling(whole: Thumbnails, centre: Thumbnails, classes: int) -> bool:
    """Whether classes are much easier to tell from whole pictures than from their centres."""
    (seen, labels), (cropped, _) = whole(range(classes)), centre(range(classes))
    with_ends, without = (_is_right(textures(each), labels) for each in (seen, cropped))
    gained, lost = np.sum(with_ends & ~without), np.sum(without & ~with_ends)
    is_large = gained - lost >= _LEAST_GAIN * len(labels)
    return is_large and mirrors.beyond_chance(gained, gained + lost)


def _is_right(features: Array, labels: Array) -> Array:
    """For each row, whether ridge regression on all the others gives its label."""
    scaled = (features - features.mean(0)) / features.std(0).clip(1e-6)
    spread = scaled.T @ scaled + len(labels) * np.eye(scaled.shape[1])
    weights = np.linalg.solve(spread, scaled.T)
    targets = labels[:, None] == np.unique(labels)
    targets = targets - targets.mean(0)
    leverage = np.einsum("nf,fn->n", scaled, weights)[:, None]
    scores = scaled @ (weights @ targets) - leverage * targets
    return np.unique(labels)[scores.argmax(1)] == labels
