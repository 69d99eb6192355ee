"""The scale on which samples of more than 8 bits become 8 bits."""

import numpy as np

from dctvision.common.arrays import Array

Levels = tuple[float, float]
_VALUES_PER_PICTURE = 20_000


def some_values(samples: Array) -> Array:
    """Evenly spaced ranks of the finite values, the extremes included."""
    values = np.sort(samples[np.isfinite(samples)], axis=None).astype(np.float64)
    ranks = np.linspace(0, len(values) - 1, min(len(values), _VALUES_PER_PICTURE))
    return values[ranks.round().astype(int)]


def choose_levels(pictures: list[Array]) -> Levels | None:
    """The range of the values, less markers of missing data, and with stray pixels reined in."""
    distinct = np.unique(np.concatenate([[], *pictures]))
    if len(distinct) < 2:
        return None
    low, high = _without_markers(distinct)
    inside = [each[(each >= low) & (each <= high)] for each in pictures]
    usual = np.array([np.quantile(each, [0.001, 0.999]) for each in inside if len(each)])
    bottom, top = usual[:, 0].min(), usual[:, 1].max()
    if top > bottom:
        low, high = max(low, 2 * bottom - top), min(high, 2 * top - bottom)
    return float(str(np.float32(low))), float(str(np.float32(high)))


def _without_markers(distinct: Array) -> Levels:
    """A lone value far from all others, such as 0, -9999 or 65535, is a border or a dead pixel."""
    if len(distinct) < 16:  # A mask or a drawing, in which every value counts.
        return distinct[0], distinct[-1]
    far = 2 * (distinct[-2] - distinct[1])
    is_low, is_high = distinct[1] - distinct[0] > far, distinct[-1] - distinct[-2] > far
    return distinct[int(is_low)], distinct[-1 - int(is_high)]
