"""Whether left and right matter in a data set, judged from thumbnails with no trained model.

Each picture is described by its responses to fixed random filters, and so is its mirror image.
Half their difference, the odd part, is what mirroring changes. Half their sum is the even part.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from scipy.special import bdtrc
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, conv2d

from dctvision.common.arrays import Array

Sample = Callable[[Sequence[int]], tuple[Array, Array]]
"""Describes some pictures of the given classes, and gives their labels. Fewer classes get more."""
THUMBNAIL_PX = 64
_MOST_PAIRS = 3  # Each gets a closer look, on a sample of its own.
_FILTERS, _FILTER_PX = 24, 5
_FOLDS, _SHRINKAGE = 8, 0.1
_MOSTLY = 0.85  # Of the median class. Photos come to 0.5 to 0.8, and text and digits to over 0.9.
_LEAST_LOSS = 0.15  # Of accuracy between two classes.
_FALSE_ALARMS = 0.001
_SIDES = {"left": "right", "clockwise": "anticlockwise", "cw": "ccw", "east": "west"}


def describe(pixels: Tensor) -> Array:
    """From (N, 3, 64, 64) pixels, (N, 2, features): each picture as it is, and mirrored."""
    pixels = pixels - pixels.mean((2, 3), keepdim=True)
    pixels = pixels / pixels.std((1, 2, 3), keepdim=True).clamp(min=1e-3)
    return torch.stack([_responses(pixels), _responses(pixels.flip(-1))], 1).numpy()


def _responses(pixels: Tensor) -> Tensor:
    """At three scales: how strong each filter is in each quarter, and at its peak.

    Peaks find a shape wherever it lies, and absolute values whether it is light or dark.
    """
    generator, parts = torch.Generator().manual_seed(0), []
    for shrink in (1, 2, 4):
        filters = torch.randn(_FILTERS, 1, _FILTER_PX, _FILTER_PX, generator=generator)
        colours = 1 + torch.randn(_FILTERS, 3, 1, 1, generator=generator)
        filters = (filters - filters.mean((2, 3), keepdim=True)) * colours
        found = conv2d(avg_pool2d(pixels, shrink), filters)
        parts += [adaptive_avg_pool2d(found.relu(), 2).flatten(1), found.abs().amax((2, 3))]
    return torch.cat(parts, 1).sqrt()


def why_not_to_mirror(sample: Sample, classes: Sequence[str]) -> str | None:
    """The reason, if mirrored pictures would teach something false or are never met."""
    if pair := _named_pair(classes):
        return f"{pair[0]!r} and {pair[1]!r} are named as mirror images"
    features, labels = sample(range(len(classes)))
    even, odd = _parts(features)
    for one, other in _likely_pairs(even, odd, labels)[:_MOST_PAIRS]:
        if _mirroring_confuses(*sample([one, other]), tests=len(classes) ** 2 // 4):
            return f"{classes[one]!r} in a mirror looks like {classes[other]!r}"
    is_told = _tells_from_negative(odd, labels, _folds(even, labels))
    shares = _means(is_told[:, None], labels)[np.unique(labels)]
    if np.median(shares) >= _MOSTLY and _beyond_chance(is_told.sum(), len(labels)):
        return f"{is_told.mean():.0%} of a sample can be told from their mirror images"
    return None


def _named_pair(classes: Sequence[str]) -> tuple[str, str] | None:
    """Two names that differ only in a side. They cover what is too fine for thumbnails to show."""
    by_words = {tuple(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)): name for name in classes}
    by_words = {tuple(map(str.lower, words)): name for words, name in by_words.items()}
    for words, name in by_words.items():
        other = tuple(_SIDES.get(word, word) for word in words)
        if other != words and other in by_words:
            return name, by_words[other]
    return None


def _parts(features: Array) -> tuple[Array, Array]:
    plain, mirrored = (features / features.std((0, 1)).clip(1e-6)).swapaxes(0, 1)
    even = (plain + mirrored) / 2
    return even - even.mean(0), (plain - mirrored) / 2


def _likely_pairs(even: Array, odd: Array, labels: Array) -> list[tuple[int, int]]:
    """The classes that a mirror brings nearest to another, those that it moves most first."""
    even, odd = _means(even, labels), _means(odd, labels)
    plain, mirrored = even + odd, even - odd
    lengths = np.where(np.bincount(labels) > 1, np.sum(plain**2, 1), np.inf)
    nearest = (lengths - 2 * mirrored @ plain.T).argmin(1).tolist()
    pairs = {(min(pair), max(pair)) for pair in enumerate(nearest) if pair[0] != pair[1]}
    opposed = sorted((odd[one] @ odd[other], one, other) for one, other in pairs)
    return [(one, other) for agreement, one, other in opposed if agreement < 0]


def _mirroring_confuses(features: Array, labels: Array, tests: int) -> bool:
    """Whether two classes are much harder to tell apart for a model that is blind to mirroring.

    Such a model sees the even part alone. The pair was picked from many, which counts as `tests`.
    """
    even, odd = _parts(features)
    signs, ones = np.where(labels == labels[0], 1, -1)[:, None], np.zeros(len(labels), int)
    folds, views = _folds(even, labels), (even, np.hstack([even, odd]))
    blind, seeing = (_tells_from_negative(signs * view, ones, folds) for view in views)
    gained, lost = np.sum(seeing & ~blind), np.sum(blind & ~seeing)
    is_large = gained - lost >= _LEAST_LOSS * len(labels)
    return is_large and _beyond_chance(gained, gained + lost, tests)


def _folds(even: Array, labels: Array) -> Array:
    """Similar pictures share a fold, or a burst of one scene would pass for a rule of its class."""
    folds = np.zeros(len(labels), int)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        tree = ward(even[labels == label])
        folds[labels == label] = (fcluster(tree, _FOLDS, "maxclust") + label) % _FOLDS
    return folds


def _tells_from_negative(values: Array, labels: Array, folds: Array) -> Array:
    """For each row, whether the rest of its class tells it from its own negative.

    This is Fisher's discriminant, cross-validated. Mirroring negates the odd part.
    """
    is_told = np.zeros(len(values), bool)
    for held in (folds == each for each in range(_FOLDS)):
        known = values[~held]
        spread = known.T @ known / max(len(known), 1) + _SHRINKAGE * np.eye(values.shape[1])
        directions = np.linalg.solve(spread, _means(values * ~held[:, None], labels).T).T
        is_told[held] = np.sum(values[held] * directions[labels[held]], 1) > 0
    return is_told


def _means(values: Array, labels: Array) -> Array:
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, labels, values)
    return sums / counts.clip(1)[:, None]


def _beyond_chance(hits: int, count: int, tests: int = 1) -> bool:
    return bool(bdtrc(hits - 1, count, 0.5) <= _FALSE_ALARMS / tests)
