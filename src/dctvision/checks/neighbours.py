"""Each vector's nearest neighbours by angle, in time that grows almost linearly with their number.

A small set is searched whole. A large one is cut into leaves by random planes, several times over,
and each leaf is searched on its own, which misses some neighbours (Dasgupta and Freund, 2008).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from dctvision.base.console import progress
from dctvision.common.arrays import Array

_LEAF = 1024


class Neighbours(NamedTuple):
    """Both are (vector, neighbour), with the nearest first."""

    rows: Array
    similarity: Array
    """The cosine of the angle between the two."""


def directions(vectors: Array) -> Array:
    """Centre the vectors, and scale each to length 1."""
    centred = np.subtract(vectors, vectors.mean(0, np.float64), dtype=np.float32)
    centred /= np.sqrt(np.einsum("nd,nd->n", centred, centred)).clip(1e-12)[:, None]
    return centred


def nearest(points: Array, count: int, seed: int = 0, trees: int = 2) -> Neighbours:
    """Up to `count` neighbours for each of `points`, which have length 1. More trees miss fewer."""
    count = min(count, len(points) - 1)
    if len(points) <= _LEAF * trees:
        return _search(points, count)
    rng, shape = np.random.default_rng(seed), (len(points), count)
    best = Neighbours(np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32))
    with progress("Finding neighbours", trees * len(points)) as advance:
        for _ in range(trees):
            for leaf in _leaves(points, np.arange(len(points), dtype=np.int32), rng):
                _merge(best, leaf, _search(points[leaf], count))
                advance(len(leaf))
    return best


def _search(points: Array, count: int) -> Neighbours:
    """NumPy halves the product's work by its symmetry, and PyTorch has the quicker selection."""
    similarity = points @ points.T
    np.fill_diagonal(similarity, -np.inf)
    best = torch.from_numpy(similarity).topk(count)
    return Neighbours(best.indices.numpy(), best.values.numpy())


def _leaves(points: Array, rows: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Halve the rows along the line between the means of two rough clusters."""
    if len(rows) <= _LEAF:
        yield rows
        return
    sample = points[rng.choice(rows, 256)]
    line = sample[0] - sample[1]
    for _ in range(2):
        line = np.sign(sample @ line - np.median(sample @ line)) @ sample
    along = np.concatenate(
        [points[part] @ line for part in np.array_split(rows, len(rows) // _LEAF)]
    )
    for half in np.array_split(rows[np.argpartition(along, len(rows) // 2)], 2):
        yield from _leaves(points, np.sort(half), rng)


def _merge(best: Neighbours, leaf: Array, found: Neighbours) -> None:
    known, rows = best.rows[leaf], leaf[found.rows]
    is_repeat = (rows[:, :, None] == known[:, None]).any(2) & np.isfinite(best.similarity[leaf, :1])
    similarity = np.hstack([best.similarity[leaf], np.where(is_repeat, -np.inf, found.similarity)])
    order = np.argsort(-similarity, 1)[:, : known.shape[1]]
    best.rows[leaf] = np.take_along_axis(np.hstack([known, rows]), order, 1)
    best.similarity[leaf] = np.take_along_axis(similarity, order, 1)
