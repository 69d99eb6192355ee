"""Multinomial logistic regression on features, solved by L-BFGS with no epochs or rate to set.

    basis = Basis.of(features)
    problem = Problem.of(basis.points(features), labels, classes)
    weight, bias = basis.head(problem.solve(penalty=0.01))

`common.penalty` chooses the penalty, and gives cross-validated logits.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from dctvision.common.arrays import Array

_MOST_FOR_BASIS = 20_000
_CHUNK = 2**20  # Logits in one piece of work.
_SPAN = 30.0  # Probabilities under exp(-30) would end as denormal numbers, which are slow.
_BIAS_PENALTY = 1e-3  # Of the weights' penalty. It keeps the bias of an empty class finite.
_FIRST_STEPS = 10  # The curvature changes most in these, so it is measured again after them.


class Basis(NamedTuple):
    """Centres features, turns them to their principal axes, and makes their mean variance 1.

    A penalty then means the same for every encoder, and the curvature is nearly diagonal.
    """

    mean: Array
    axes: Array
    """(feature, axis), with the axis of most variance first."""

    @classmethod
    def of(cls, features: Array) -> Self:
        sample = features[:: -(-len(features) // _MOST_FOR_BASIS)].astype(np.float64)
        mean = sample.mean(0)
        sample -= mean
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        spread = np.sqrt(max(variances.mean(), 0)) or 1
        return cls(mean.astype(np.float32), (axes[:, ::-1] / spread).astype(np.float32))

    def points(self, features: Array) -> Array:
        """(image, axis + 1) in float32. The last column is all ones, for the bias."""
        points = np.ones((len(features), self.axes.shape[1] + 1), np.float32)
        np.matmul(features - self.mean, self.axes, out=points[:, :-1])
        return points

    def head(self, solution: Array) -> tuple[Array, Array]:
        """The weight and bias that do to features what `solution` does to their points."""
        weight = solution[:, :-1] @ self.axes.T
        return weight, solution[:, -1] - weight @ self.mean


@dataclass(frozen=True)
class Problem:
    """The weighted mean cross-entropy of `points @ solution.T + offsets[contexts]`."""

    points: Array
    labels: Array
    weights: Array
    offsets: Array
    """(context, class): added to the logits in training alone."""
    contexts: Array
    units: Array | None = None
    """Cross-validation keeps the points that share a number here in one fold."""

    @classmethod
    def of(cls, points: Array, labels: Array, classes: int, units: Array | None = None) -> Self:
        """With equal weights and no offsets. `dataclasses.replace` sets those."""
        weights, contexts = np.ones(len(labels), np.float32), np.zeros(len(labels), np.int64)
        return cls(points, labels, weights, np.zeros((1, classes), np.float32), contexts, units)

    @property
    def classes(self) -> int:
        return self.offsets.shape[1]

    def take(self, rows: Array | slice) -> Self:
        names = ("points", "labels", "weights", "contexts")
        units = None if self.units is None else self.units[rows]
        return replace(self, units=units, **{name: getattr(self, name)[rows] for name in names})

    def solve(
        self,
        penalty: float,
        start: Array | None = None,
        *,
        steps: int = 200,
        tolerance: float = 1e-6,
        on_step: Callable[[], None] = lambda: None,
    ) -> Array:
        """Minimise the loss plus `penalty` / 2 times the sum of the squared weights.

        Returns (class, axis + 1). The result does not depend on the number of threads.

        Args:
            steps: About the most passes over the points.
            tolerance: Stop once a step lowers the objective by less than this.
        """
        penalties = np.full(self.points.shape[1], penalty)
        penalties[-1] *= _BIAS_PENALTY
        solution = np.zeros((self.classes, len(penalties))) if start is None else start
        stages = [_FIRST_STEPS, steps - _FIRST_STEPS] if start is None else [steps]
        with _mapper(len(self.labels) * self.classes > _CHUNK) as each:
            objective = _Objective(self, penalties, each, on_step)
            for most in (stage for stage in stages if stage > 0):
                solution = objective.descend(solution, min(most, steps), tolerance)
        return solution.astype(np.float32)


class _Objective:
    def __init__(
        self,
        problem: Problem,
        penalties: Array,
        each: Callable[..., Iterator[Any]],
        on_step: Callable[[], None],
    ) -> None:
        weights = (problem.weights / problem.weights.sum()).astype(np.float32)
        whole, size = replace(problem, weights=weights), max(_CHUNK // problem.classes, 256)
        self._chunks = [whole.take(slice(at, at + size)) for at in range(0, len(weights), size)]
        self._variances = sum(chunk.weights @ chunk.points**2 for chunk in self._chunks)
        self._penalties, self._each, self._on_step = penalties, each, on_step

    def __call__(self, solution: Array) -> tuple[float, Array, Array]:
        """The value, its gradient, and each class's share of the curvature."""
        gradient, single = self._penalties * solution, solution.astype(np.float32)
        value, curvature = float((gradient * solution).sum()) / 2, np.zeros(len(solution))
        for parts in self._each(lambda chunk: _cross_entropy(chunk, single), self._chunks):
            value += parts[0]
            gradient += parts[1]
            curvature += parts[2]
        self._on_step()
        return value, gradient, curvature

    def descend(self, start: Array, steps: int, tolerance: float) -> Array:
        """L-BFGS, in coordinates in which the curvature at `start` is about 1."""
        first = self(start)
        scale = (np.outer(first[2], self._variances) + self._penalties.max()) ** -0.5

        def scaled(move: Array) -> tuple[float, Array]:
            solution = start + scale * move.reshape(scale.shape)
            value, gradient, _ = self(solution) if move.any() else first
            return value, (gradient * scale).ravel()

        options = {"maxfun": steps, "ftol": tolerance, "gtol": 0}
        found = minimize(scaled, np.zeros(scale.size), jac=True, method="L-BFGS-B", options=options)
        return start + scale * found.x.reshape(scale.shape)


def _cross_entropy(chunk: Problem, solution: Array) -> tuple[float, Array, Array]:
    logits = solution @ chunk.points.T  # Classes first: NumPy is slow along a short last axis.
    if chunk.offsets.any():
        logits += chunk.offsets.T[:, chunk.contexts]
    logits -= logits.max(0)
    truth = chunk.labels, np.arange(len(chunk.labels))
    own = logits[truth]
    errors = np.exp(np.maximum(logits, -_SPAN, out=logits), out=logits)
    totals = errors.sum(0)
    errors /= totals
    curvature = (errors - errors**2) @ chunk.weights
    errors[truth] -= 1
    errors *= chunk.weights
    loss = chunk.weights.astype(np.float64) @ (np.log(totals) - own)
    return float(loss), errors @ chunk.points, curvature


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _mapper(is_large: bool) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a `map` that uses our threads instead of BLAS's, so the softmax is parallel too."""
    threads = max((each["num_threads"] for each in _blas().info()), default=os.cpu_count())
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool.map if is_large else map
