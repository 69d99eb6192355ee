"""Whether left and right matter in a data set, judged from thumbnails.

Each picture is described by a vector, and so is its mirror image. Half their difference, the odd
part, is what mirroring changes. Half their sum is the even part.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.special import bdtrc

from dctvision.common.arrays import Array
from dctvision.training.descriptors import shapes, textures

Sample = Callable[[Sequence[int]], tuple[Array, Array]]
"""Thumbnails of some pictures of the given classes, and their labels. Fewer classes get more."""
_MOST_PAIRS = 2  # Of each kind of suspect. Each gets a closer look, on a sample of its own.
_FOLDS, _SHRINKAGE = 8, 0.1
_MOSTLY = 0.85  # Of the median class. Photos come to 0.5 to 0.8, and text and digits to over 0.9.
_LEAST_LOSS = 0.15  # Of accuracy between two classes.
_MOST_GAP = 2  # A squared distance between means, over what sampling alone would give.
_FALSE_ALARMS = 0.01
# Cross-validated hits vary more than tosses of a coin, and a pair is picked by the same pictures.
# On two small classes of noise, 2 tests let 5% of sets through, and 100 let under 1%.
_LEAST_TESTS = 100
_SIDES = {"left": "right", "clockwise": "anticlockwise", "cw": "ccw", "east": "west"}


def why_not_to_mirror(sample: Sample, classes: Sequence[str]) -> str | None:
    """The reason, if mirrored pictures would teach something false or are never met."""
    if pair := _named_pair(classes):
        return f"{pair[0]!r} and {pair[1]!r} are named as mirror images"
    thumbnails, labels = sample(range(len(classes)))
    even, odd = _parts(textures, thumbnails)
    is_told = _tells_from_negative(odd, labels, _folds(even, labels))
    shares = _means(is_told[:, None], labels)[np.unique(labels)]
    if np.median(shares) >= _MOSTLY and beyond_chance(is_told.sum(), len(labels), 10):
        return f"{is_told.mean():.0%} of a sample can be told from their mirror images"
    tests = max(len(classes) ** 3 // 4, _LEAST_TESTS)
    for one, other in dict.fromkeys(_opposed(even, odd, labels) + _alike(even, labels)):
        if _mirroring_confuses(*sample([one, other]), tests):
            return f"{classes[one]!r} in a mirror looks like {classes[other]!r}"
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


def _parts(describe: Callable[[Array], Array], thumbnails: Array) -> tuple[Array, Array]:
    both = np.stack([describe(thumbnails), describe(thumbnails[..., ::-1])])
    plain, mirrored = both / both.std((0, 1)).clip(1e-6)
    even = (plain + mirrored) / 2
    return even - even.mean(0), (plain - mirrored) / 2


def _opposed(even: Array, odd: Array, labels: Array) -> list[tuple[int, int]]:
    """The classes that a mirror brings nearest to another, those that it moves most first."""
    even, odd = _means(even, labels), _means(odd, labels)
    plain, mirrored = even + odd, even - odd
    lengths = np.where(np.bincount(labels) > 1, np.sum(plain**2, 1), np.inf)
    nearest = (lengths - 2 * mirrored @ plain.T).argmin(1).tolist()
    pairs = {(min(pair), max(pair)) for pair in enumerate(nearest) if pair[0] != pair[1]}
    opposed = sorted((odd[one] @ odd[other], one, other) for one, other in pairs)
    return [(one, other) for agreement, one, other in opposed[:_MOST_PAIRS] if agreement < 0]


def _alike(even: Array, labels: Array) -> list[tuple[int, int]]:
    """The classes whose even parts differ by little more than sampling explains."""
    means, counts = _means(even, labels), np.bincount(labels)
    spread = np.bincount(labels, np.sum((even - means[labels]) ** 2, 1))
    noise, lengths = spread / (counts * (counts - 1)).clip(1), np.sum(means**2, 1)
    gaps = (lengths[:, None] + lengths - 2 * means @ means.T) / (noise[:, None] + noise + 1e-9)
    gaps[np.tri(len(gaps), dtype=bool) | (counts < 2) | (counts < 2)[:, None]] = np.inf
    closest = np.argsort(gaps, axis=None)[:_MOST_PAIRS].tolist()
    return [divmod(place, len(gaps)) for place in closest if gaps.flat[place] < _MOST_GAP]


def _mirroring_confuses(thumbnails: Array, labels: Array, tests: int) -> bool:
    """Whether two classes are much harder to tell apart for a model that is blind to mirroring.

    Such a model sees only the even part. The more classes there are, the more pairs this one was
    picked from, and the more classes a false alarm would cost their mirroring: hence `tests`.
    """
    signs, ones = np.where(labels == labels[0], 1, -1)[:, None], np.zeros(len(labels), int)
    even, odd = _parts(textures, thumbnails)
    folds = _folds(even, labels)
    blind = _tells_from_negative(signs * even, ones, folds)

    def is_better(view: Array) -> bool:
        seeing = _tells_from_negative(signs * view, ones, folds)
        is_large = seeing.mean() >= max(blind.mean(), 0.5) + _LEAST_LOSS
        return is_large and beyond_chance(seeing.sum(), len(labels), tests)

    if blind.mean() > 1 - _LEAST_LOSS:
        return False
    return is_better(odd) or is_better(_parts(partial(shapes, examples=thumbnails), thumbnails)[1])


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


def beyond_chance(hits: int, count: int, tests: int = 1) -> bool:
    return bool(bdtrc(hits - 1, count, 0.5) <= _FALSE_ALARMS / tests)
