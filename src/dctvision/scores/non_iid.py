"""NI, the non-i.i.d. index of He, Shen and Cui: how far a class's mean features move."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.common.seeds import place_in_group
from dctvision.scores.results import ClassShift, Correlation, Shift

PERMUTATIONS = 999
MOST_PER_CLASS = 200  # On each side. Callers need not compute features for more.
_DEAD = 1e-6  # A feature whose spread is this small beside its size holds only rounding noise.
_PERMUTATION_BUDGET = 5e10  # Multiply-adds, over all classes.


def non_iid_index(train_features: ArrayLike, test_features: ArrayLike) -> float:
    """NI for one class: the norm of the gap between the two means, in pooled standard deviations.

    Both arguments are (images, features). The deviation is over their union, with `ddof=1`, and
    constant features add nothing. It is NaN if either side is empty.
    """
    train, test = _as_matrix(train_features), _as_matrix(test_features)
    if train.shape[1] != test.shape[1]:
        raise InputError(f"The features have widths {train.shape[1]} and {test.shape[1]}.")
    if not len(train) or not len(test):
        return float("nan")
    scores = _standardize(np.concatenate([train, test]))
    return float(_index(scores[: len(train)].sum(0), len(train), len(test)))


def _as_matrix(features: Any) -> Array:
    if isinstance(features, torch.Tensor):
        features = features.detach().cpu().double().numpy()
    matrix = np.asarray(features, np.float64)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise InputError(f"Features must be a finite (images, features) array, not {matrix.shape}.")
    return matrix


def _standardize(features: Array) -> Array:
    spread = features.std(0, ddof=1)
    live = spread > _DEAD * np.abs(features).max(0)
    return (features[:, live] - features[:, live].mean(0)) / spread[live]


def _index(sums: Array, first: int, second: int) -> Array:
    """NI from the sum of one side's standardised features. The other's sum is its negative."""
    return np.linalg.norm(sums, axis=-1) * (1 / first + 1 / second)


def measure_shift(
    train: tuple[Array, Array], test: tuple[Array, Array], classes: Sequence[str], seed: int = 0
) -> Shift | None:
    """NI per class and overall, from each side's (features, labels). None if no class has both.

    `floor` is the root mean square of NI over random splits of the same sizes, and `p_value` the
    share of those splits that reach the NI observed.
    """
    rng, per_class, chance = np.random.default_rng(seed), dict[str, ClassShift](), []
    cost = (len(train[1]) + len(test[1])) * train[0].shape[1]
    rounds = int(np.clip(_PERMUTATION_BUDGET // max(cost, 1), 199, PERMUTATIONS))
    for label, name in enumerate(classes):
        ours, theirs = (_as_matrix(features[labels == label]) for features, labels in (train, test))
        if len(ours) and len(theirs):
            scores, sizes = _standardize(np.concatenate([ours, theirs])), (len(ours), len(theirs))
            sides = rng.permuted(np.tile(np.arange(len(scores)) < len(ours), (rounds, 1)), axis=1)
            chance.append(_index(sides.astype(np.float32) @ scores.astype(np.float32), *sizes))
            observed = float(_index(scores[: len(ours)].sum(0), *sizes))
            per_class[name] = {
                "ni": observed,
                "floor": float(np.sqrt(scores.shape[1] * (1 / sizes[0] + 1 / sizes[1]))),
                "p_value": _p_value(observed, chance[-1]),
                "per_feature": observed / float(np.sqrt(max(scores.shape[1], 1))),
                "dead_features": ours.shape[1] - scores.shape[1],
                "sizes": sizes,
            }
    if not per_class:
        return None
    figures = [(each["ni"], each["floor"], each["per_feature"]) for each in per_class.values()]
    ni, floor, per_feature = np.mean(figures, 0).tolist()
    return {
        "ni": ni,
        "floor": floor,
        "per_feature": per_feature,
        "p_value": _p_value(ni, np.mean(chance, 0)),
        "classes": per_class,
    }


def _p_value(observed: float, chance: Array) -> float:
    return float((1 + np.sum(chance >= observed * (1 - 1e-5))) / (1 + len(chance)))


def sample_per_class(labels: Array, seed: int = 0) -> Array:
    """A mask of at most `MOST_PER_CLASS` rows of each class."""
    return place_in_group(labels, seed) < MOST_PER_CLASS


def correlate(ni: Sequence[float], error: Sequence[float]) -> Correlation | None:
    """Pearson's r between NI and error, if there are three points and both vary."""
    from scipy.stats import pearsonr

    if len(ni) < 3 or not np.ptp(ni) or not np.ptp(error):
        return None
    result = pearsonr(ni, error)
    return {"r": float(result.statistic), "p_value": float(result.pvalue)}
