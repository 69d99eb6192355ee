"""Drawing rows with replacement."""

from collections.abc import Iterator

import numpy as np

from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, random_keys


class WeightedSampler:
    """Draws `count` rows an epoch in proportion to `weights`, the same ones on every rank.

    The draws are evenly spaced and then shuffled, so each row comes up as often as it should, to
    within one.
    """

    def __init__(self, weights: Array, count: int, seed: int) -> None:
        self._edges, self._count = np.cumsum(weights) / np.sum(weights), count
        self._seed, self._epoch = seed, 0

    def __len__(self) -> int:
        return self._count

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[int]:
        offset = random_keys(np.array(self._epoch), self._seed) / 2.0**64
        points = (permutation(self._count, self._seed, self._epoch) + offset) / self._count
        rows = np.searchsorted(self._edges, points, "right")
        return iter(rows.clip(max=len(self._edges) - 1).tolist())
