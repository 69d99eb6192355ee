"""Contexts for data that has none, by clustering features within each class."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation
from dctvision.data.table import INFERRED, Column

_DIMENSIONS, _MOST_FITTED = 32, 20_000


def discover_contexts(features: Array, labels: Array, count: int, seed: int = 0) -> Column:
    """Cluster each class apart, then number its clusters like the nearest ones of all the data.

    The common numbering is what lets a method see that two classes share a context.
    """
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    def cluster(points: Array, tries: int) -> KMeans:
        points = points[permutation(len(points), seed)[:_MOST_FITTED]]
        distinct = len(np.unique(points, axis=0))
        return KMeans(min(count, distinct), n_init=tries, random_state=seed % 2**32).fit(points)

    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    members = [rows for rows in members if len(rows)]
    points = normalize(features)
    for rows in members:
        points[rows] -= points[rows].mean(0)
    sample = points[permutation(len(points), seed)[:_MOST_FITTED]]
    points = PCA(min(_DIMENSIONS, *sample.shape), random_state=0).fit(sample).transform(points)
    common, codes = cluster(points, 10).cluster_centers_, np.zeros(len(labels), np.int32)
    for rows in members:
        own = cluster(points[rows], 5)
        ours, theirs = linear_sum_assignment(cdist(own.cluster_centers_, common, "sqeuclidean"))
        numbers = np.zeros(count, np.int32)
        numbers[ours] = theirs
        codes[rows] = numbers[own.predict(points[rows])]
    return Column.of([f"{INFERRED}cluster {number + 1}" for number in range(count)], codes)
