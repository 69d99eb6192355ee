"""Choosing the penalty of a linear head by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax

from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.seeds import permutation

PENALTIES = tuple(10 ** (-half / 2) for half in range(-1, 15))
FOLDS = 5
_ENOUGH_HELD_OUT = 4000  # Once this many images have been held out, no more folds are fitted.
_PATIENCE = 2  # The search ends after this many penalties in a row that are no better.
_ROUGH = 1e-4  # The tolerance of fits that are only scored.
_MOST_LOGITS, _FEWEST_CLASSES = 2_000_000, 100
_NEIGHBOURS = 10
_TIE_BREAK = 1e-4
_LARGE_STEPS = 40
OnStep = Callable[[], None]


class Tuned(NamedTuple):
    penalty: float
    rows: Array
    """The images that were held out: all of them, unless there are thousands."""
    logits: Array
    """For each of those, from a head that was fitted without it. Offsets are not added."""


class Folds:
    """Heads that each leave out one fold. Each starts from its fit at the previous penalty."""

    def __init__(self, problem: Problem, seed: int = 0, enough: int = _ENOUGH_HELD_OUT) -> None:
        self._folds = _deal(problem, seed)
        count = min(int(self._folds.max()) + 1, -(-FOLDS * enough // len(self._folds)))
        self.rows = np.flatnonzero(self._folds < count)
        self._problem = problem
        self._solutions: list[Array | None] = [None] * count

    def each(self, penalty: float, on_step: OnStep = lambda: None) -> Iterator[tuple[Array, Array]]:
        """Yields each fold's rows, and their logits from the head that left them out."""
        for fold, start in enumerate(self._solutions if self._folds.any() else ()):
            rest = self._problem.take(self._folds != fold)
            rows = np.flatnonzero(self._folds == fold)
            found = rest.solve(penalty, start, tolerance=_ROUGH, on_step=on_step)
            self._solutions[fold] = found
            yield rows, self._problem.points[rows] @ found.T

    def logits(self, penalty: float, on_step: OnStep = lambda: None) -> Array:
        """The held-out logits of `rows`, as (row, class)."""
        logits = np.zeros((len(self.rows), self._problem.classes), np.float32)
        for rows, part in self.each(penalty, on_step):
            logits[np.searchsorted(self.rows, rows)] = part
        return logits


def _deal(problem: Problem, seed: int) -> Array:
    """Each point's fold. Units are dealt out class by class, so every class is spread evenly."""
    units = np.arange(len(problem.labels)) if problem.units is None else problem.units
    _, firsts, unit_of = np.unique(units, return_index=True, return_inverse=True)
    order = np.lexsort((permutation(len(firsts), seed), problem.labels[firsts]))
    return (np.argsort(order) % FOLDS)[unit_of]


def brier_losses(logits: Array, labels: Array, weights: Array) -> Array:
    """Each image's Brier loss, once the logits are scaled by the best temperature.

    The scaling keeps a strong penalty from being blamed for small logits. The mean loss ranks heads
    as accuracy does, with much less noise, and a wrong label's cost is bounded. Among heads that
    make no mistake, it prefers the one that needs the least scaling.
    """
    scaled, truth = np.ascontiguousarray(logits.T), (labels, np.arange(len(labels)))

    def at(log_scale: float) -> Array:
        errors = softmax(scaled * np.float32(np.exp(log_scale)), 0)
        errors[truth] -= 1
        return np.square(errors).sum(0) + _TIE_BREAK * log_scale**2

    def mean_at(log_scale: float) -> float:
        return float(np.average(at(log_scale), weights=weights))

    return at(minimize_scalar(mean_at, bounds=(-3, 6), options={"xatol": 0.03}).x)


def tune(
    problem: Problem, importance: Array, seed: int = 0, on_step: OnStep = lambda: None
) -> Tuned:
    """Lower the penalty for as long as the held-out score improves.

    Args:
        importance: Each image's weight in that score.
    """
    folds, least, since = Folds(problem, seed), np.inf, 0
    for penalty in PENALTIES:
        logits, since = folds.logits(penalty, on_step), since + 1
        labels, weights = problem.labels[folds.rows], importance[folds.rows]
        score = np.average(brier_losses(logits, labels, weights), weights=weights)
        if score < least - 1e-5:
            best, least, since = Tuned(penalty, folds.rows, logits), score, 0
        if since == _PATIENCE:
            break
    return best


def solve_tuned(
    problem: Problem, importance: Array, seed: int = 0, on_step: OnStep = lambda: None
) -> tuple[Array, float]:
    """The solution on all images, and its penalty."""
    rows, smaller = with_fewer_classes(problem, seed)
    # The best penalty on the summed loss changes little with the number of classes.
    penalty = tune(smaller, importance[rows], seed, on_step).penalty * len(rows) / len(importance)
    return solve_whole(problem, penalty, on_step), penalty


def solve_whole(problem: Problem, penalty: float, on_step: OnStep = lambda: None) -> Array:
    if len(problem.labels) * problem.classes <= 10 * _MOST_LOGITS:
        return problem.solve(penalty, tolerance=1e-7, on_step=on_step)
    return problem.solve(penalty, steps=_LARGE_STEPS, tolerance=_ROUGH, on_step=on_step)


def with_fewer_classes(problem: Problem, seed: int) -> tuple[Array, Problem]:
    """A problem with only some of the classes, if the whole is large, after its rows."""
    share = np.sqrt(_MOST_LOGITS / (len(problem.labels) * problem.classes))
    count = max(int(share * problem.classes), _FEWEST_CLASSES)
    if count >= problem.classes:
        return np.arange(len(problem.labels)), problem
    kept = _neighbourhoods(problem, count, seed)
    rows = np.flatnonzero(np.isin(problem.labels, kept))
    labels = np.searchsorted(kept, problem.labels[rows])
    return rows, replace(problem.take(rows), labels=labels, offsets=problem.offsets[:, kept])


def _neighbourhoods(problem: Problem, count: int, seed: int) -> Array:
    """Random classes with those nearest to them. Classes far apart would be too easy."""
    present, labels, sizes = np.unique(problem.labels, return_inverse=True, return_counts=True)
    means = csr_array((1 / sizes[labels], (labels, np.arange(len(labels))))) @ problem.points
    distances = cdist(means[permutation(len(means), seed)[:count]], means, "sqeuclidean")
    nearest = distances.argsort(1)[:, :_NEIGHBOURS].ravel()
    return np.sort(present[list(dict.fromkeys(nearest))[:count]])
