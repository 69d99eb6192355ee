"""How far each picture's features lie from those of all the others."""

import numpy as np

from dctvision.common.arrays import Array

UNUSUAL, FAR_OUT = 3.0, 6.0
"""Scores that a few natural pictures in a thousand reach, and that hardly any does."""
_FEWEST = 20
_SHRINKAGE, _TRIMMED_SHARE = 0.1, 0.05
_CHUNK = 1 << 14


def outlier_scores(features: Array) -> Array:
    """The Mahalanobis distance from the other rows, in robust deviations above the median.

    The farthest rows are left out of a second estimate, so that a few outliers which resemble
    each other cannot pass as a usual kind.
    """
    if len(features) < _FEWEST:
        return np.zeros(len(features))
    plain, whitened = _distances(features, np.ones(len(features), bool))
    is_usual = np.all([d <= np.quantile(d, 1 - _TRIMMED_SHARE) for d in (plain, whitened)], 0)
    distances = _distances(features, is_usual)[1]
    lower, middle, upper = np.quantile(distances, [0.25, 0.5, 0.75])
    deviation = max((upper - lower) / 1.349, 0.1 * middle, 1e-9)
    return (distances - middle) / deviation


def _distances(features: Array, usual: Array) -> tuple[Array, Array]:
    """From the `usual` rows' mean: as the crow flies, and in their spread, leaving oneself out."""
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
