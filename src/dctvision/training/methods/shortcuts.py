"""Judging, from training features alone, whether there is a shortcut to correct for.

Clusters can be found in any data, and correcting for the wrong ones costs accuracy. So every
correction is first tried out by cross-validation. The constants were fixed on development data,
as docs/context-shift.md describes.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from dctvision.common.arrays import Array
from dctvision.common.linear import Problem
from dctvision.common.penalty import OnStep, brier_losses, tune
from dctvision.training.methods.corrections import (
    Correction,
    context_odds,
    for_contexts,
    for_imbalance,
    for_unusual_images,
)

_FULL_BRIER_GAIN, _FULL_ACCURACY_GAIN, _FULL_Z = 0.07, 0.07, 3.0  # Together they earn full trust.
_LEAST_TRUST = 0.65
_STRESS = 1.5  # Averaged odds understate the link of class to context, so they are raised to this.
_FEWEST_EFFECTIVE = 20  # No image has more than about one part in this many of the trial's score.
_NEARLY_ALL, _NO_LOSS = 0.97, 0.003


class Verdict(NamedTuple):
    corrected_for: Literal["nothing", "contexts", "unusual images"]
    trust: float
    """The share of the correction to apply."""
    plain_accuracy: float
    corrected_accuracy: float
    """Both are on held-out training images. For contexts, those in rare groups weigh most."""


def judge(plain: Problem, seed: int, on_step: OnStep) -> tuple[Verdict, Correction]:
    """The verdict, and its correction for these images."""
    base = for_imbalance(plain.labels, plain.classes)
    _, rows, usual = tune(base.applied(plain), base.importance, seed, on_step)
    labels = plain.labels[rows]

    def try_out(correction: Correction, weights: Array) -> tuple[Array, float, float]:
        logits = tune(correction.applied(plain), correction.importance, seed, on_step).logits
        rights = (each.argmax(1) == labels for each in (usual, logits))
        before, after = (float(np.average(right, weights=weights)) for right in rights)
        return logits, before, after

    odds, kinds = context_odds(plain, seed, on_step)
    weights = _capped(base.importance[rows] * np.exp(-_STRESS * odds[kinds[rows], labels]))
    tried, *accuracies = try_out(for_contexts(plain, odds, kinds), weights)
    if (trust := trust_in(tried, usual, labels, weights)) >= _LEAST_TRUST:
        return Verdict("contexts", trust, *accuracies), for_contexts(plain, trust * odds, kinds)
    # A head that makes hardly a mistake leaves too few counter-examples to show a shortcut. Wrong
    # labels are then rare too, so weights are used as long as they cost nothing.
    if (usual.argmax(1) == labels).mean() >= _NEARLY_ALL:
        unusual = for_unusual_images(plain, seed, on_step)
        _, before, after = try_out(unusual, base.importance[rows])
        if after >= before - _NO_LOSS:
            return Verdict("unusual images", 1.0, before, after), unusual
    return Verdict("nothing", 0.0, *accuracies), base


def _capped(weights: Array) -> Array:
    """Limit each weight, so that no few images decide a score, and make them sum to 1."""
    weights = np.minimum(weights, weights.sum() / _FEWEST_EFFECTIVE)
    return weights / weights.sum()


def correction_for(verdict: Verdict, plain: Problem, seed: int, on_step: OnStep) -> Correction:
    """The correction that a verdict on a sample calls for, for all the images."""
    if verdict.corrected_for == "unusual images":
        return for_unusual_images(plain, seed, on_step)
    odds, kinds = context_odds(plain, seed, on_step)
    return for_contexts(plain, verdict.trust * odds, kinds)


def trust_in(corrected: Array, usual: Array, labels: Array, weights: Array) -> float:
    """How far to trust a correction, up to 1, from the held-out logits with and without it.

    `weights` stress the rare groups. A true shortcut gives a large gain there, while harmless kinds
    of image within a class give a small one. Wrong labels look like a context that contradicts the
    label. They give a gain in the Brier score but none in accuracy, since no head can learn them.
    """
    gains = brier_losses(usual, labels, weights) - brier_losses(corrected, labels, weights)
    gain = weights @ gains
    z = gain / max(np.linalg.norm(weights * (gains - gain)), 1e-12)
    soft_gain = weights @ (_softly_right(corrected, labels) - _softly_right(usual, labels))
    return float(min(gain / _FULL_BRIER_GAIN, soft_gain / _FULL_ACCURACY_GAIN, z / _FULL_Z, 1))


def _softly_right(logits: Array, labels: Array) -> Array:
    """1 if right and 0 if wrong, but between them for a close call, which makes it less noisy."""
    truth, others = (np.arange(len(labels)), labels), logits.copy()
    others[truth] = -np.inf
    margins = logits[truth] - others.max(1)
    return expit(4 * margins / (np.abs(margins).mean() or 1))
