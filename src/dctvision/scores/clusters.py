"""Clusters of images that look alike for a reason other than their class."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.scores.slices import Facet

_AXES = 32
_COUNTS = (4, 8, 16, 32, 64, 256)
_LEAST_MEAN_SIZE = 12
_MOST_FITTED, _CHUNK_ROWS = 20_000, 8192
_PRIOR_IMAGES = 10  # A class with few images left is taken to spread as the others do.
_LEAST_SEPARATION = 4.0
"""In standard deviations of the other images. Below it, a cluster is often just the part of a
class that resembles another, which the confusion matrix shows already."""


def beside_class(embeddings: Array, labels: Array) -> Array:
    """Project embeddings onto the main ways in which they vary, other than by class.

    Returns (image, axis).
    """
    rows, centre = np.arange(len(labels)), embeddings.mean(0, np.float64).astype(np.float32)
    members = sparse.csr_array((np.ones(len(rows), np.float32), (labels, rows)))
    sizes = np.bincount(labels)
    offsets = (members @ embeddings - np.outer(sizes, centre)) / (sizes[:, None] + 1)
    between = _main_axes(offsets, min(int(np.sum(sizes > 0)) - 1, embeddings.shape[1] // 4))
    sample = _sample(len(labels))
    within = embeddings[sample] - centre - offsets[labels[sample]]
    axes = _main_axes(within - within @ between @ between.T, _AXES).astype(np.float32)
    return embeddings @ axes - ((centre + offsets) @ axes).astype(np.float32)[labels]


def _main_axes(vectors: Array, count: int) -> Array:
    return np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :count]


def _sample(count: int) -> Array:
    return permutation(count, 0)[:_MOST_FITTED]


def cluster_facets(points: Array, labels: Array) -> Iterator[Facet]:
    """k-means on the points' directions, from coarse to fine. Only distinct clusters are kept."""
    from sklearn.cluster import KMeans

    directions = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    sample = _sample(len(points))
    chunks = np.array_split(directions, len(points) // _CHUNK_ROWS + 1)
    fitted = points[sample], labels[sample]
    for count in (count for count in _COUNTS if count * _LEAST_MEAN_SIZE <= len(sample)):
        with warnings.catch_warnings(action="ignore"):  # Copies may leave fewer distinct points.
            means = KMeans(count, n_init=1, max_iter=30, random_state=0).fit(directions[sample])
        separations = [_separation(*fitted, means.labels_ == code) for code in range(count)]
        is_distinct = np.greater(separations, _LEAST_SEPARATION)
        if is_distinct.any():
            codes = np.concatenate([means.predict(chunk) for chunk in chunks])
            yield Facet(np.where(is_distinct[codes], codes, -1), [])


def _separation(points: Array, labels: Array, inside: Array) -> float:
    """How far a cluster lies from the rest of its classes, in their standard deviations."""
    if inside.all() or not inside.any():
        return 0
    along, others, size = points @ points[inside].mean(0), labels[~inside], labels.max() + 1
    counts = np.bincount(others, minlength=size)
    away = along - (np.bincount(others, along[~inside], size) / (counts + 1))[labels]
    squares = np.bincount(others, away[~inside] ** 2, size)
    variances = (squares + _PRIOR_IMAGES * squares.sum() / len(others)) / (counts + _PRIOR_IMAGES)
    return float(away[inside].mean() / np.sqrt(variances[labels[inside]].mean() + 1e-12))


def most_typical_first(points: Array, rows: Array) -> Array:
    return rows[np.argsort(-points[rows] @ points[rows].mean(0))]
