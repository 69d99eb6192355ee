"""Making confidence mean the chance of being right, and measuring whether it does."""

import numpy as np
import torch
from torch import Tensor

from dctvision.common.arrays import Array
from dctvision.scores.intervals import exact_limits, proportion
from dctvision.scores.results import Bin, Calibration

_BINS = 10
_LOG_TEMPERATURES = (-4.0, 4.0)


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The number to divide logits by (Guo et al., 2017), which changes no answer.

    It minimises the log loss of the top probability as a forecast that the answer is right. As in
    Platt (1999), the outcomes are softened by one image each way, so that a small validation set
    with no mistake does not lead to certainty.
    """
    from scipy.optimize import minimize_scalar

    ranked, classes = logits.double().sort(dim=1, descending=True, stable=True)
    outcomes = (len(labels) * (classes[:, 0] == labels).double() + 1) / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        scaled = ranked / np.exp(log_temperature)
        odds = scaled[:, 0] - scaled[:, 1:].logsumexp(1)
        return float(torch.binary_cross_entropy_with_logits(odds, outcomes).mean())

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x))


def measure_calibration(confidence: Array, is_right: Array, effect: float = 1) -> Calibration:
    """Sort the answers into tenths of the range of confidence, and score each."""
    places = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    totals = (np.bincount(places, each).tolist() for each in (None, is_right, confidence))
    bins: list[Bin] = [
        {"confidence": summed / count, **proportion(right, count, effect)}
        for count, right, summed in zip(*totals, strict=True)
        if count
    ]
    distance = sum(each["count"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    low, high = exact_limits(is_right.mean(), len(is_right) / effect)
    return {
        "confidence": float(confidence.mean(dtype=float)),
        "error": distance / len(is_right),
        "accuracy_interval": [float(low), float(high)],
        "bins": bins,
    }
