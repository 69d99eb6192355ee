"""Intervals for an accuracy, and for the drop from one accuracy to another.

An `effect` is a design effect: the number of images that are worth one independent image.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betaincinv

from dctvision.common.arrays import Array
from dctvision.scores.results import Gap, Proportion

RISK = 0.01
"""A finding needs a 99% interval. A verdict tests four kinds, so its risk stays under 5%."""
_Z = 1.959964  # For 95% intervals.


def wilson(right: float, count: float) -> list[float]:
    """The 95% interval of a proportion."""
    middle, weight = right + _Z**2 / 2, count + _Z**2
    half = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return [max(float((middle - half) / weight), 0.0), min(float((middle + half) / weight), 1.0)]


def proportion(right: float, count: float, effect: float = 1) -> Proportion:
    interval = wilson(right / effect, count / effect)
    return {"accuracy": float(right / count), "interval": interval, "count": int(count)}


def design_effect(units: Array, is_right: Array) -> float:
    """The variance of accuracy over units, divided by what independent images would give.

    With few units or few mistakes, the variance can be low by luck. So half a unit is added that
    goes wholly against the majority. The result lies between 1 and the value for units whose images
    are all right or all wrong.
    """
    right, sizes = tally(np.unique(units, return_inverse=True)[1], is_right, 0).T
    most = sizes @ sizes / sizes.sum()
    weights = np.append(np.ones(len(sizes)), 0.5)
    right, sizes = np.append(right, most * (is_right.mean() < 0.5)), np.append(sizes, most)
    share = (weights @ right) / (weights @ sizes)
    variance = weights @ (right - share * sizes) ** 2 * len(sizes) / (len(sizes) - 1)
    return float(np.clip(variance / (share * (1 - share) * (weights @ sizes)), 1, most))


def exact_limits(share: Any, count: Any, risk: float = RISK) -> tuple[Array, Array]:
    """Clopper and Pearson's interval, which holds at any count. Arguments may be arrays."""
    right, wrong = share * count, (1 - share) * count
    low = np.where(right > 0, betaincinv(right, wrong + 1, risk / 2), 0)
    return low, np.where(wrong > 0, betaincinv(right + 1, wrong, 1 - risk / 2), 1)


def drop_limits(
    reference: tuple[Any, Any], subject: tuple[Any, Any], risk: float = RISK
) -> tuple[Array, Array]:
    """The interval of one (share, count) less another, by Newcombe's (1998) square-and-add."""
    (first, _), (second, _) = reference, subject
    (low_1, high_1), (low_2, high_2) = exact_limits(*reference, risk), exact_limits(*subject, risk)
    below = np.hypot(first - low_1, high_2 - second)
    above = np.hypot(high_1 - first, second - low_2)
    return first - second - below, first - second + above


def measure_gap(
    reference: Array, subject: Array, effect: float = 1, risk: float = RISK
) -> Gap | None:
    """Compare two sets of images class for class. None if they have no class in common.

    Each set is (class, 2): the numbers of right answers and of images. A class has the same weight
    in both, Mantel and Haenszel's, so a set does not look worse for having more of a hard class.
    """
    shared = (reference[:, 1] > 0) & (subject[:, 1] > 0)
    if not shared.any():
        return None
    reference, subject = reference[shared], subject[shared]
    weights = 1 / (1 / reference[:, 1] + 1 / subject[:, 1])
    first, second = (
        _weighted(side / effect, weights / weights.sum()) for side in (reference, subject)
    )
    return {
        "reference": proportion(reference[:, 0].sum(), reference[:, 1].sum(), effect),
        "subject": proportion(subject[:, 0].sum(), subject[:, 1].sum(), effect),
        "drop": first[0] - second[0],
        "interval": list(map(float, drop_limits(first, second, risk))),
    }


def _weighted(side: Array, weights: Array) -> tuple[float, float]:
    """The weighted accuracy, and how many unweighted images would be as precise (Kish)."""
    right, count = side.T
    return min(float(weights @ (right / count)), 1.0), float(1 / (weights**2 @ (1 / count)))


def tally(classes: Array, is_right: Array, size: int) -> Array:
    """Count each class's right answers and images, as `measure_gap` takes them."""
    return np.stack([np.bincount(classes, is_right, size), np.bincount(classes, None, size)], 1)
