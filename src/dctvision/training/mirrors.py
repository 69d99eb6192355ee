"""Whether left and right matter in a data set, judged from thumbnails with no trained model.

Each picture is described by its responses to fixed random filters, and so is its mirror image.
Half their difference, the odd part, is what mirroring changes. Half their sum is the even part.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.stats import binom
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, conv2d

from dctvision.common.arrays import Array

THUMBNAIL_PX = 64
_FILTERS, _FILTER_PX = 24, 5
_FOLDS = 8
_MOSTLY = 0.85  # Of the median class. Photos come to 0.5 to 0.8, and text and digits to over 0.9.
_LEFT_BY_MIRROR = 1 / 3  # Of the squared distance between two classes.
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


def why_not_to_mirror(features: Array, labels: Array, classes: Sequence[str]) -> str | None:
    """The reason, if mirrored pictures would teach something false or are never met."""
    if pair := _named_pair(classes):
        return f"{pair[0]!r} and {pair[1]!r} are named as mirror images"
    even, odd = features.mean(1), (features[:, 0] - features[:, 1]) / 2
    scale = np.sqrt(even.var(0) + np.mean(odd**2, 0)).clip(1e-6)
    even, odd = even / scale, odd / scale
    counts = np.bincount(labels, minlength=len(classes))
    told = np.bincount(labels, _tells_from_mirror(odd, labels, len(classes)), len(classes))
    for one, other in _mirrored_pairs(even, odd, labels, counts):
        if _beyond_chance(told[[one, other]], counts[[one, other]], tests=len(classes)):
            return f"{classes[one]!r} in a mirror looks like {classes[other]!r}"
    if np.median(told[counts > 0] / counts[counts > 0]) >= _MOSTLY and _beyond_chance(told, counts):
        return f"{told.sum() / counts.sum():.0%} of a sample can be told from their mirror images"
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


def _tells_from_mirror(odd: Array, labels: Array, classes: int) -> Array:
    """For each picture, whether the rest of its class shows which way round it is.

    This is Fisher's discriminant between a class and its mirror image, cross-validated.
    """
    is_told, fold = np.zeros(len(odd), bool), np.empty(len(odd), int)
    fold[np.argsort(labels, kind="stable")] = np.arange(len(odd)) % _FOLDS
    for held in (fold == each for each in range(_FOLDS)):
        known = odd[~held]
        spread = known.T @ known / max(len(known), 1) + 0.1 * np.eye(odd.shape[1])
        directions = np.linalg.solve(spread, _means(known, labels[~held], classes).T).T
        is_told[held] = np.sum(odd[held] * directions[labels[held]], 1) > 0
    return is_told


def _mirrored_pairs(
    even: Array, odd: Array, labels: Array, counts: Array
) -> Iterator[tuple[int, int]]:
    """The pairs of classes between which a mirror removes most of the difference."""
    plain, mirrored = (_means(each, labels, len(counts)) for each in (even + odd, even - odd))
    spread = np.bincount(labels, np.sum((even + odd - plain[labels]) ** 2, 1), len(counts))
    noise = spread / (counts * (counts - 1)).clip(1)  # What sampling adds to a squared distance.
    distances = np.where(counts > 1, np.sum(plain**2, 1) - noise, np.inf) - 2 * mirrored @ plain.T
    for one, other in enumerate(distances.argmin(1).tolist()):
        before, after = (
            np.sum((mean[one] - plain[other]) ** 2) - noise[one] - noise[other]
            for mean in (plain, mirrored)
        )
        if one != other and counts[one] > 1 and max(after, 0) < _LEFT_BY_MIRROR * before:
            yield one, other


def _means(values: Array, labels: Array, classes: int) -> Array:
    sums = np.zeros((classes, values.shape[1]))
    np.add.at(sums, labels, values)
    return sums / np.bincount(labels, minlength=classes).clip(1)[:, None]


def _beyond_chance(hits: Array, counts: Array, tests: int = 1) -> bool:
    return bool(binom.sf(hits.sum() - 1, counts.sum(), 0.5) <= _FALSE_ALARMS / tests)
