"""How far each picture's features lie from those of all the others."""

from typing import NamedTuple

import numpy as np

from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation

UNUSUAL = 2.5  # One or two natural pictures in a hundred score as much.
_FAR_OUT, _MOST_COSINE, _COMPARED = 5.0, 0.5, 2048
_FEWEST = 20
_SHRINKAGE, _TRIMMED_SHARE = 0.1, 0.05
_CHUNK = 1 << 14


class Outliers(NamedTuple):
    """Each array has an entry per row."""

    scores: Array
    """The Mahalanobis distance from the other rows, in robust deviations above the median."""
    is_far_out: Array
    """Whether it scores more than natural pictures do, and resembles none of the usual rows."""


def find_outliers(features: Array) -> Outliers:
    """Score each row by the direction of its features.

    Their length is ignored: noise and blank pages have short features, which lie near the mean.
    """
    if len(features) < _FEWEST:
        return Outliers(np.zeros(len(features)), np.zeros(len(features), bool))
    points = features / np.sqrt(np.einsum("nd,nd->n", features, features)).clip(1e-12)[:, None]
    scores = _scores(points)
    # Where all pictures are much alike, a trifle is many deviations, so the score is not enough.
    usual, is_far_out = np.flatnonzero(scores < UNUSUAL), scores >= _FAR_OUT
    compared = points[usual[permutation(len(usual), 0)[:_COMPARED]]]
    for row in np.flatnonzero(is_far_out):
        is_far_out[row] = (compared @ points[row]).max() < _MOST_COSINE
    return Outliers(scores, is_far_out)


def _scores(points: Array) -> Array:
    """Score twice, the second time without the farthest rows, which could mask each other."""
    first = _distances(points, np.ones(len(points), bool))
    is_usual = np.all([each <= np.quantile(each, 1 - _TRIMMED_SHARE) for each in first], 0)
    distances = _distances(points, is_usual)[1]
    lower, middle, upper = np.quantile(distances, [0.25, 0.5, 0.75])
    return (distances - middle) / max((upper - lower) / 1.349, 0.1 * middle, 1e-9)


def _distances(features: Array, usual: Array) -> tuple[Array, Array]:
    """Each row's squared distance from the `usual` rows' mean, and its Mahalanobis distance.

    The second is measured as if the row itself were not among the usual ones.
    """
    parts = [slice(start, start + _CHUNK) for start in range(0, len(features), _CHUNK)]
    mean = features.mean(0, np.float64, where=usual[:, None]).astype(np.float32)
    scatter = np.zeros((len(mean), len(mean)))
    for part in parts:
        centred = features[part][usual[part]] - mean
        scatter += centred.T @ centred
    spare = _SHRINKAGE * scatter.diagonal().mean() + 1e-12
    inverse = np.linalg.inv(scatter + spare * np.eye(len(mean))).astype(np.float32)
    plain, leverage = np.zeros((2, len(features)))
    for part in parts:
        centred = features[part] - mean
        plain[part] = np.einsum("nd,nd->n", centred, centred)
        leverage[part] = np.einsum("nd,nd->n", centred @ inverse, centred).clip(0)
    return plain, np.sqrt(leverage / np.where(usual, 1 - leverage, 1).clip(1e-6))
