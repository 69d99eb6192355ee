"""Inferring contexts from what the features of different classes have in common.

An image's features are modelled as its class's vector plus its context's. So a context is never
what the label already explains, and it means the same in every class.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dctvision.base.console import progress
from dctvision.common.arrays import Array
from dctvision.common.linear import Basis
from dctvision.common.seeds import permutation
from dctvision.data.table import INFERRED, Column

_TRIES = 12
_PLAIN_ROUNDS, _MOST_ROUNDS = 6, 30
_RIDGE = 0.01  # What could be either a class or a context goes to the class.


class Additive(NamedTuple):
    class_vectors: Array
    context_vectors: Array
    error: float
    """The summed squared distance of the fitted points from the model."""

    def assign(self, points: Array, labels: Array) -> Array:
        """Each image's nearest context."""
        vectors = self.context_vectors
        nearness = points @ vectors.T - (self.class_vectors @ vectors.T)[labels]
        return (nearness - np.square(vectors).sum(1) / 2).argmax(1)


def fit_additive(points: Array, labels: Array, classes: int, count: int, *seeds: int) -> Additive:
    """Fit `count` contexts, by turns solving for the vectors and reassigning the images.

    It starts from k-means, which ignores labels. Starting within each class would hide a context
    that nearly always goes with one class, and that is the kind that matters.
    """
    sizes = np.maximum(np.bincount(labels, minlength=classes), 1)[:, None]
    means = (_sums(points, labels, classes) / sizes).astype(np.float32)
    within, codes = points - means[labels], _k_means(points, count, *seeds)
    for _ in range(_MOST_ROUNDS):
        counts = cross_counts(labels, codes, classes, count)
        shares, sums = counts / sizes, _sums(within, codes, count)
        normal = np.diag(counts.sum(0) + _RIDGE) - counts.T @ shares  # Class vectors eliminated.
        vectors = np.linalg.solve(normal, sums).astype(np.float32)
        model = Additive(means - shares.astype(np.float32) @ vectors, vectors, 0)
        last, codes = codes, model.assign(points, labels)
        if (codes == last).all():
            break
    return model._replace(error=float(np.square(within).sum(dtype=float) - (vectors * sums).sum()))


def cross_counts(labels: Array, codes: Array, classes: int, count: int) -> Array:
    """The number of images in each (class, context)."""
    groups = labels.astype(np.int64) * count + codes
    return np.bincount(groups, minlength=classes * count).reshape(classes, count)


def _k_means(points: Array, count: int, *seeds: int) -> Array:
    """A few rounds of k-means. Importing scikit-learn's would take longer than all our fits."""
    centers = points[permutation(len(points), *seeds)[:count]]
    for _ in range(_PLAIN_ROUNDS):
        codes = (points @ centers.T - np.square(centers).sum(1) / 2).argmax(1)
        sizes = np.maximum(np.bincount(codes, minlength=count), 1).astype(np.float32)
        centers = _sums(points, codes, count) / sizes[:, None]
    return codes


def _sums(points: Array, codes: Array, count: int) -> Array:
    ones, starts = np.ones(len(codes), np.float32), np.arange(len(codes) + 1)
    return csr_array((ones, codes, starts), (len(codes), count)).T @ points


def discover_contexts(
    features: Array, labels: Array, count: int, seed: int = 0, fitted: Array | None = None
) -> Column:
    """A context for every row, numbered from the largest, by the best of several fits.

    Args:
        fitted: The rows to learn from, if not all. The others only join their nearest context.
    """
    rows = np.arange(len(labels)) if fitted is None else fitted
    basis, classes, models = Basis.of(features[rows]), int(labels.max()) + 1, []
    points = np.ascontiguousarray(basis.points(features[rows])[:, :-1])
    with progress("Inferring contexts", _TRIES) as advance:
        for attempt in range(_TRIES):
            models.append(fit_additive(points, labels[rows], classes, count, seed, attempt))
            advance()
    best = min(models, key=lambda model: model.error)
    codes = best.assign(basis.points(features)[:, :-1], labels)
    places = np.argsort(np.argsort(-np.bincount(codes[rows], minlength=count), kind="stable"))
    return Column.of([f"{INFERRED}cluster {place + 1}" for place in places], codes)
