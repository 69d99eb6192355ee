"""Ranking labels by how likely they are to be wrong.

Two judges predict each image's class from its features, without seeing its label: a cross-validated
linear discriminant, and a vote of its nearest neighbours. We then assume that each label is the
true class, except that at some rate it is any other class. The rate and the judges' weights are
fitted, and Bayes' rule gives the probability that each label is such an exception. On clean data
the rate comes out near zero, so images that are merely hard are not called wrong.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax

from dctvision.checks.neighbours import Neighbours
from dctvision.common.arrays import Array
from dctvision.common.seeds import permutation, place_in_group
from dctvision.splits.likeness import first_alike

NEIGHBOURS = 10
_FOLDS, _FEWEST_EXAMPLES = 5, 2
_SHRINKAGE = 0.3  # This share of the mean variance is added to the variance in every direction.
_VOTE_DECAY, _SPARE_VOTE = 10.0, 0.3
_LEAST_RATE, _MOST_RATE = 1e-4, 0.4
_VALUES_AT_ONCE, _MOST_FITTED = 1 << 21, 20_000
_LEAST_LOGIT = -50  # Lower ones give subnormal numbers, which are slow.
_ROUNDS, _PRIOR_SHARE = 10, 0.1
_LEAST_GAIN = 3.3  # The log-likelihood by which noisy labels must beat clean ones (p = 0.005).
_SURE, _CLEAR, _LEAST_BACKING, _LEAST_SURE_SHARE = 0.9, 0.99, 0.75, 0.005


@dataclass(frozen=True)
class LabelRanking:
    """Each array has an entry per row."""

    scores: Array
    """The probability that the label is wrong."""
    suggested: Array
    """The likeliest class, going by the image alone."""
    is_suspect: Array
    wrong_share: float
    alarm: bool
    """Whether enough labels are surely wrong, by judges that mostly agree with the rest."""

    def order(self) -> Array:
        """The rows, with the likeliest error first."""
        return np.argsort(-self.scores, kind="stable")


def rank_labels(
    points: Array, labels: Array, near: Neighbours, pictures: Array | None = None, seed: int = 0
) -> LabelRanking:
    """Score the labels of `points`, which are `neighbours.directions` of the images' features.

    Args:
        pictures: A number per row. Copies share one, and do not vouch for each other.
    """
    present, labels = np.unique(labels, return_inverse=True)
    pictures = np.arange(len(labels)) if pictures is None else first_alike(pictures)
    judges = _Judges(points, labels, near, pictures, seed)
    step, rows = max(_VALUES_AT_ONCE // len(present), 1), np.flatnonzero(judges.can_judge)
    if not len(rows):
        return LabelRanking(np.zeros(len(labels)), present[labels], labels < 0, 0.0, False)
    sample = rows[permutation(len(rows), seed)[: min(step, _MOST_FITTED)]]
    evidence = judges.evidence(sample)
    noisy, clean = (_fit(evidence, labels[sample], most) for most in (_MOST_RATE, _LEAST_RATE))
    scores, suggested = np.full(len(labels), noisy.rate), labels.copy()
    for part in np.split(rows, range(step, len(rows), step)):
        logits = np.tensordot(noisy.weights, judges.evidence(part), 1)
        scores[part] = _posterior(logits, labels[part], noisy.rate)
        suggested[part] = logits.argmax(1)
    scores[rows] = _by_own_rates(scores[rows], labels[rows], noisy.rate)
    is_sure = (scores >= _SURE) & (judges.backing(suggested) >= _LEAST_BACKING)
    # Where classes lie far apart, both models fit alike, but then hardly a label is in doubt.
    is_clear_cut = np.sum(np.abs(scores - 0.5) < _CLEAR - 0.5) <= np.sum(scores >= _CLEAR) / 3
    is_noisy = noisy.log_likelihood - clean.log_likelihood >= _LEAST_GAIN or is_clear_cut
    is_sure &= is_noisy and _beats_chance(suggested, labels)
    alarm = bool(is_sure.mean() >= _LEAST_SURE_SHARE)
    is_suspect = (scores > 0.5) & (suggested != labels) if alarm else is_sure
    return LabelRanking(scores, present[suggested], is_suspect, noisy.rate, alarm)


class _Judges:
    def __init__(
        self, points: Array, labels: Array, near: Neighbours, pictures: Array, seed: int
    ) -> None:
        self._points, self._labels, self._near = points, labels, near
        self._pictures, self._classes = pictures, labels.max() + 1
        self._folds = (place_in_group(labels, seed) % _FOLDS)[self._pictures]
        folds = [
            _moments(points, labels, np.flatnonzero(self._folds == k), self._classes)
            for k in range(_FOLDS)
        ]
        counts, sums, squares = (
            np.sum(each, 0) - each for each in map(np.stack, zip(*folds, strict=True))
        )
        self._heads = list(map(_discriminant, counts, sums, squares))
        self._log_prior = np.log(np.bincount(labels) / len(labels))
        self.can_judge = counts[self._folds, labels] >= _FEWEST_EXAMPLES

    def evidence(self, rows: Array) -> Array:
        """(3, row, class): the logits of the discriminant, of the vote, and of the class's size."""
        found = np.zeros((3, len(rows), self._classes), np.float32)
        for fold, (weight, bias) in enumerate(self._heads):
            inside = self._folds[rows] == fold
            found[0, inside] = self._points[rows[inside]] @ weight + bias
        voters, similarity = self._near.rows[rows], self._near.similarity[rows]
        similarity = np.where(self._pictures[voters] == self._pictures[rows, None], -9, similarity)
        votes = np.exp(_VOTE_DECAY * (similarity - similarity.max(1, keepdims=True).clip(-1)))
        np.add.at(found[1], (np.arange(len(rows))[:, None], self._labels[voters]), votes)
        found[1], found[2] = np.log(found[1] + _SPARE_VOTE), self._log_prior
        return found

    def backing(self, suggested: Array) -> Array:
        """The share of each row's neighbours, its copies aside, that have the suggested label."""
        counted = self._pictures[self._near.rows] != self._pictures[:, None]
        agree = self._labels[self._near.rows] == suggested[:, None]
        return (agree & counted).sum(1) / counted.sum(1).clip(1)


def _moments(points: Array, labels: Array, rows: Array, classes: int) -> tuple[Array, Array, Array]:
    """Each class's count and sum over these rows, and the sum of all their outer products."""
    ours = points[rows]
    members = (np.ones(len(rows), np.float32), (labels[rows], np.arange(len(rows))))
    sums = csr_array(members, (classes, len(rows))) @ ours
    counts = np.bincount(labels[rows], minlength=classes)
    return counts, sums.astype(float), (ours.T @ ours).astype(float)


def _discriminant(counts: Array, sums: Array, squares: Array) -> tuple[Array, Array]:
    """The weights and biases that Gaussian classes with one shared covariance call for."""
    means = sums / counts.clip(1)[:, None]
    covariance = (squares - means.T @ sums) / max(counts.sum(), 1)
    spare = max(_SHRINKAGE * covariance.diagonal().mean(), 1e-4 / len(covariance))
    weight = solve(covariance + spare * np.eye(len(covariance)), means.T, assume_a="pos")
    return weight.astype(np.float32), -0.5 * (means * weight.T).sum(1).astype(np.float32)


class _Fit(NamedTuple):
    rate: float
    weights: Array
    log_likelihood: float


def _fit(evidence: Array, labels: Array, most_rate: float) -> _Fit:
    """The rate of wrong labels and the judges' weights that make the given labels likeliest."""
    rows, others = np.arange(len(labels)), evidence.shape[2] - 1
    scaled = np.ascontiguousarray(evidence.mT)  # (judge, class, row), which is quicker to sum.
    spreads = np.maximum(scaled.std(1).mean(1), 1)
    scaled /= spreads[:, None, None]
    for_label = scaled[:, labels, rows]

    def loss(parameters: Array) -> tuple[float, Array]:
        rate, weights = expit(parameters[0]), parameters[1:].astype(np.float32)
        logits = np.tensordot(weights, scaled, 1)
        odds = np.exp((logits - logits.max(0)).clip(_LEAST_LOGIT))
        chances = odds / odds.sum(0)
        own = chances[labels, rows].astype(float)
        likelihood = (1 - rate) * own + rate * (1 - own) / others
        by_rate = rate * (1 - rate) * ((1 - own) / others - own)
        by_weights = (1 - rate - rate / others) * own * (for_label - (scaled * chances).sum(1))
        return -np.log(likelihood).mean(), -(np.vstack([by_rate, by_weights]) / likelihood).mean(1)

    bounds = [logit([_LEAST_RATE, most_rate]), *((0, 3 * spread) for spread in spreads)]
    start = [logit(most_rate / 8), spreads[0] if most_rate > _LEAST_RATE else 2, 1, 0]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7})
    weights = (best.x[1:] / spreads).astype(np.float32)
    return _Fit(float(expit(best.x[0])), weights, -best.fun * len(labels))


def _posterior(logits: Array, labels: Array, rate: float) -> Array:
    rows, chances = np.arange(len(labels)), softmax(logits.astype(float), 1)
    own = chances[rows, labels]
    chances[rows, labels] = 0  # Summed on their own, the others keep the order of sure labels.
    wrong = rate * chances.sum(1) / (logits.shape[1] - 1)
    return wrong / (wrong + (1 - rate) * own)


def _by_own_rates(scores: Array, labels: Array, rate: float) -> Array:
    """Adjust the scores to each label's own rate of mistakes, by expectation-maximisation.

    If mistakes were taken to be spread evenly, a rare class could be expected to hold more of them
    than it has images, and its true images would be called wrong.
    """
    sizes, adjusted = np.bincount(labels), scores
    expected, prior = rate * (len(labels) - sizes) / max(len(sizes) - 1, 1), _PRIOR_SHARE * sizes
    for _ in range(_ROUNDS):
        found = np.bincount(labels, adjusted)
        wrong = scores * (found + prior)[labels] / (expected + prior)[labels]
        adjusted = wrong / (wrong + (1 - scores))
    return adjusted


def _beats_chance(suggested: Array, labels: Array) -> bool:
    """Whether the mean recall is at least half way from chance to perfect."""
    recalls = np.bincount(labels, suggested == labels) / np.bincount(labels)
    return bool(recalls.mean() >= (1 + 1 / len(recalls)) / 2)
