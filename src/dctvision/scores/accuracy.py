"""Accuracy overall and by group, with what is needed to judge it: counts and intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset

LARGE_GROUP = 10  # A smaller group's accuracy is mostly noise.
_Z = 1.959964  # For 95% intervals.


def score(data: Dataset, predicted: Array) -> dict[str, Any]:
    """Score one prediction per row; -1 marks an image that could not be read."""
    scored = predicted >= 0
    cells = int(np.prod(data.grid))
    counts = np.bincount(data.groups[scored], minlength=cells).reshape(data.grid)
    right = np.bincount(data.groups[predicted == data.labels], minlength=cells).reshape(data.grid)
    by_class = right.sum(1)[counts.any(1)] / counts.sum(1)[counts.any(1)]
    by_group, sizes = right[counts > 0] / counts[counts > 0], counts[counts > 0]
    groups = [_describe(data, cell, right, counts) for cell in zip(*counts.nonzero(), strict=True)]
    result = {
        "accuracy": float(right.sum() / counts.sum()),
        "interval": wilson(right.sum(), counts.sum()),
        "count": int(counts.sum()),
        "unscored": int(np.sum(~scored)),
        "mean_group_accuracy": float(by_group.mean()),
        "worst_class_accuracy": float(by_class.min()),
    }
    if data.context_names:
        large = by_group[sizes >= LARGE_GROUP]
        result |= {
            "worst_group_accuracy": float(by_group.min()),
            "worst_large_group_accuracy": float(large.min()) if len(large) else None,
            "tenth_percentile_group_accuracy": float(np.quantile(by_group, 0.1)),
        }
    return result | {"worst_group": groups[np.lexsort((-sizes, by_group))[0]], "groups": groups}


def _describe(data: Dataset, cell: tuple[int, ...], right: Array, counts: Array) -> dict[str, Any]:
    return {
        "label": data.classes[cell[0]],
        "context": data.context_names[cell[1]] if data.context_names else None,
        "count": int(counts[cell]),
        "accuracy": float(right[cell] / counts[cell]),
        "interval": wilson(right[cell], counts[cell]),
    }


def wilson(right: float, count: float) -> list[float]:
    """The 95% interval of a proportion."""
    middle, weight = right + _Z**2 / 2, count + _Z**2
    half = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4)
    return [max(float((middle - half) / weight), 0.0), min(float((middle + half) / weight), 1.0)]


def summarize(values: Sequence[float]) -> dict[str, Any]:
    """The mean over seeds, and the half-width of its 95% interval by Student's t."""
    from scipy import stats

    half = (
        float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None
    )
    return {"mean": float(np.mean(values)), "half_width": half, "values": list(map(float, values))}


def context_gap(scores: dict[str, Any], trained: dict[str, Any]) -> dict[str, Any]:
    """Accuracy in each class's familiar contexts and in its others, if it was scored in both.

    A context is familiar if training had at least half as many images of the class there as in its
    commonest context. `trained` maps class, then context, to that number.
    """
    totals = {"familiar": np.zeros(2), "unfamiliar": np.zeros(2)}
    for group in scores["groups"]:
        seen = trained.get(group["label"], {})
        is_familiar = 2 * seen.get(group["context"], 0) >= max(seen.values(), default=0)
        right = round(group["accuracy"] * group["count"])
        totals["familiar" if is_familiar else "unfamiliar"] += right, group["count"]
    if not all(count for _, count in totals.values()):
        return {}
    return {
        key: {"accuracy": right / count, "interval": wilson(right, count), "count": int(count)}
        for key, (right, count) in totals.items()
    }


def named_counts(data: Dataset) -> dict[str, dict[str, int]]:
    """The size of every group that has images, by class and context."""
    contexts = data.context_names or [""]
    return {
        label: {contexts[k]: int(row[k]) for k in np.flatnonzero(row)}
        for label, row in zip(data.classes, data.counts(), strict=True)
    }


def pool_groups(runs: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Add up each group's images over several runs."""
    totals: dict[tuple[str, str], Array] = {}
    for group in (group for groups in runs for group in groups):
        key, count = (group["label"], group["context"]), group["count"]
        totals[key] = totals.get(key, 0) + np.array([round(group["accuracy"] * count), count])
    return [
        {"label": label, "context": context, "count": int(count), "accuracy": float(right / count)}
        for (label, context), (right, count) in totals.items()
    ]
