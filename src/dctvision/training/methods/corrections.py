"""The corrections that `auto` can make: for rare classes, for contexts, and for too easy data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from dctvision.checks.discovery import cross_counts, fit_additive
from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.penalty import Folds, OnStep

_MILD_IMBALANCE, _SEVERE_IMBALANCE = 4, 16  # The largest class over the smallest.
_PSEUDO_COUNT = 10  # A few images of a rare class should not choose the penalty.
_CONTEXT_COUNTS = (8, 4, 12, 6, 10, 3) * 3
_MOST_OFFSETS, _FEW_FITS = 50_000_000, 3
_FEWEST_EFFECTIVE = 50  # No image has more than about one part in this many of a score.
_SIMPLE_PENALTY = 2.0


@dataclass(frozen=True)
class Correction:
    """How training differs from plain training. All but `offsets` have an entry per image."""

    weights: Array
    offsets: Array
    """(kind of image, class), added to the logits in training."""
    kinds: Array
    importance: Array
    """The weights in a held-out score."""

    def applied(self, plain: Problem) -> Problem:
        return replace(plain, weights=self.weights, offsets=self.offsets, contexts=self.kinds)

    def take(self, rows: Array) -> Self:
        names = ("weights", "kinds", "importance")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


def imbalance_of(sizes: Array) -> float:
    """From 0 for classes of similar sizes, where a correction only costs accuracy, up to 1."""
    ratio = sizes.max() / sizes[sizes > 0].min()
    return float(np.interp(np.log(ratio), np.log([_MILD_IMBALANCE, _SEVERE_IMBALANCE]), [0, 1]))


def for_imbalance(labels: Array, classes: int) -> Correction:
    """Correct for class sizes, half by weights and half by logit adjustment.

    That costs the common classes less accuracy than either would alone.
    """
    sizes = np.bincount(labels, minlength=classes)
    strength, sizes = imbalance_of(sizes), np.maximum(sizes, 1)
    half = strength / 2 * np.log(sizes / sizes.max())
    importance = (sizes + _PSEUDO_COUNT)[labels] ** -strength
    kinds = np.zeros(len(labels), np.int64)
    return Correction(np.exp(-half)[labels], half[None].astype(np.float32), kinds, importance)


def context_odds(plain: Problem, seed: int, on_step: OnStep) -> tuple[Array, Array]:
    """How much likelier each class is in an image's context than overall, as a logarithm.

    It is the mean over fits with various numbers of contexts, so that their accidents cancel.
    Images that share a context in every fit are of one kind. Returns a table (kind, class), and
    each image's kind.
    """
    points, labels = np.ascontiguousarray(plain.points[:, :-1]), plain.labels
    classes, tables, codes = plain.classes, [], []
    prior = np.maximum(np.bincount(labels, minlength=classes), 1) / len(labels)
    is_large = len(labels) * classes > _MOST_OFFSETS  # Few fits make few kinds, so a small table.
    for fit, count in enumerate(_CONTEXT_COUNTS[: _FEW_FITS if is_large else None]):
        codes.append(fit_additive(points, labels, classes, count, seed, fit).assign(points, labels))
        counts = cross_counts(labels, codes[-1], classes, count).T + classes * prior
        tables.append(np.log(counts).astype(np.float32))
        on_step()
    kinds, kind_of = np.unique(np.stack(codes, 1), axis=0, return_inverse=True)
    mean = sum(table[each] for table, each in zip(tables, kinds.T, strict=True)) / len(tables)
    return log_softmax(mean, 1) - np.log(prior).astype(np.float32), kind_of.ravel()


def for_contexts(plain: Problem, odds: Array, kinds: Array) -> Correction:
    """Logit adjustment by `context_odds`."""
    base, most = for_imbalance(plain.labels, plain.classes), len(kinds) / _FEWEST_EFFECTIVE
    rarity = np.minimum(np.exp(-odds[kinds, plain.labels]), max(most, 1))
    return Correction(base.weights, base.offsets + odds, kinds, base.importance * rarity)


def for_unusual_images(plain: Problem, seed: int, on_step: OnStep) -> Correction:
    """Weigh each image by (1 - p)^2, where p is a simple head's held-out belief in its label.

    A strong penalty leaves that head only the most obvious cue. Each class keeps its total weight.
    """
    labels, base = plain.labels, for_imbalance(plain.labels, plain.classes)
    doubts, folds = np.empty(len(labels)), Folds(base.applied(plain), seed, len(labels))
    for rows, logits in folds.each(_SIMPLE_PENALTY, on_step):
        doubts[rows] = (1 - softmax(logits, 1)[np.arange(len(rows)), labels[rows]]) ** 2 + 1e-6
    means = np.bincount(labels, doubts)[labels] / np.bincount(labels)[labels]
    return replace(base, weights=base.weights * doubts / means)
