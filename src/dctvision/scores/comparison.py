"""Comparing methods with a baseline that was trained on the same splits and seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from dctvision.common.arrays import Array
from dctvision.scores.accuracy import effect_of, is_above_chance, pool_groups, right_and_count
from dctvision.scores.non_iid import correlate
from dctvision.scores.results import (
    Comparison,
    Estimate,
    Gain,
    MethodResult,
    RunMetrics,
    Scores,
    ShiftPoint,
)

BASELINE = "erm"
_RISK = 0.05  # The chance of a false win, over all the gains that a verdict judges.


class TrialResult(NamedTuple):
    metrics: RunMetrics
    outcomes: Mapping[str, bool]
    """By path, whether each scored image was right."""

    @property
    def scores(self) -> Scores:
        return self.metrics.get("test") or self.metrics["val"]


Trials = Mapping[tuple[str, str, int], TrialResult]
"""The keys are (value of the swept setting, method, seed)."""
_Grid = Sequence[Sequence[TrialResult]]
"""One method's trials, by value and then by seed. A result is their mean over the values."""


def summarize(values: Sequence[float]) -> Estimate:
    count, half = len(values), None
    if count > 1:
        half = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
    return {"mean": float(np.mean(values)), "half_width": half, "values": list(map(float, values))}


def summarize_study(trials: Trials, data: str, sweep: str | None) -> Comparison:
    values, methods, seeds = (list(dict.fromkeys(each)) for each in zip(*trials, strict=True))
    first = next(iter(trials.values()))
    has_means = sweep == "hold_out" and len(values) > 1
    per_value = (len(methods) - 1) * (1 + ("worst_group_accuracy" in first.scores))

    def result(name: str, over: list[str], method: str) -> MethodResult:
        ours, base = ([[trials[v, m, s] for s in seeds] for v in over] for m in (method, BASELINE))
        comparisons = per_value * len(values) // len(over)
        return _result(name, method, ours, base, _RISK / max(comparisons, 1))

    points = _shift_points(trials)
    shared: Any = first.metrics
    keys = "format model pretrained frozen selection splitting inferred_contexts".split()
    origin: Any = {key: shared[key] for key in keys if key in shared}
    return origin | {
        "job": "compare",
        "data": data,
        "split": "test" if "test" in first.metrics else "val",
        "seeds": seeds,
        "sweep": sweep,
        "results": [result(value, [value], method) for value in values for method in methods],
        "means": [result("Mean", values, method) for method in methods if has_means],
        "comparisons": per_value * (1 if has_means else len(values)),
        "ni_points": points,
        "ni_against_error": correlate([p["ni"] for p in points], [p["error"] for p in points]),
    }


def _result(value: str, method: str, ours: _Grid, base: _Grid, risk: float) -> MethodResult:
    every = [trial for row in ours for trial in row]
    vals = [each.metrics["val"]["mean_group_accuracy"] for each in every if "val" in each.metrics]

    def gain(key: str, variance: Callable[[TrialResult, TrialResult], float]) -> Gain:
        gains = _by_seed(ours, key) - _by_seed(base, key)
        of_images = sum(_shared(a, b, variance) for a, b in zip(ours, base, strict=True))
        half = _corrected(gains, of_images / len(ours) ** 2, risk)
        return {**summarize(gains.tolist()), "corrected_half_width": half}

    of_groups = [_by_seed(each, "mean_group_accuracy") for each in (ours, base)]
    result: MethodResult = {
        "value": value,
        "method": method,
        "setting": every[0].metrics["setting"],
        "train_size": every[0].metrics["train"]["count"],
        "count": sum(row[0].scores["count"] for row in ours),
        "above_chance": 2 * sum(is_above_chance(each.scores) for each in every) > len(every),
        "validation": float(np.mean(vals)) if vals else None,
        "accuracy": summarize(_by_seed(ours, "accuracy").tolist()),
        "accuracy_gain": gain("accuracy", _paired_variance),
        "mean_group_accuracy": summarize(of_groups[0].tolist()),
        "mean_group_accuracy_gain": summarize((of_groups[0] - of_groups[1]).tolist()),
        "groups": pool_groups(group for each in every for group in each.scores["groups"]),
    }
    if "worst_group_accuracy" in every[0].scores:
        result["worst_group_accuracy"] = summarize(_by_seed(ours, "worst_group_accuracy").tolist())
        result["worst_group_accuracy_gain"] = gain("worst_group_accuracy", _worst_variance)
    if len(ours) == 1 and (shifts := [s for each in every if (s := each.metrics.get("ni"))]):
        result["ni"] = summarize([each["ni"] for each in shifts])
        result["floor"] = summarize([each["floor"] for each in shifts])
    return result


def _by_seed(grid: Any, key: str) -> Array:
    return np.mean([[trial.scores[key] for trial in row] for row in grid], 0)


def _corrected(gains: Array, of_images: float, risk: float) -> float | None:
    """Half the width of a gain's interval, allowing for both the seeds and the test images.

    Seeds that share test images also share those images' luck, so its variance is added. The
    degrees of freedom are Satterthwaite's.
    """
    if len(gains) < 2:
        return None
    of_seeds = gains.var(ddof=1) / len(gains)
    freedom = (len(gains) - 1) * (1 + of_images / max(of_seeds, 1e-12)) ** 2
    return float(stdtrit(freedom, 1 - risk / 2) * np.sqrt(of_seeds + of_images))


def _shared(
    ours: Sequence[TrialResult],
    base: Sequence[TrialResult],
    variance: Callable[[TrialResult, TrialResult], float],
) -> float:
    """The variance that the choice of test images adds to a mean gain over seeds.

    It is one trial's variance if all seeds have the same images, and falls as they overlap less.
    """
    times = np.array(list(Counter(path for each in ours for path in each.outcomes).values()))
    overlap = times @ times / (len(ours) * times.sum())
    effect = effect_of(*(each.scores for each in (*ours, *base)))
    return float(effect * overlap * np.mean(list(map(variance, ours, base))))


def _paired_variance(ours: TrialResult, base: TrialResult) -> float:
    """McNemar's variance of a gain in accuracy, with one more disagreement each way."""
    differ = sum(right != base.outcomes.get(path) for path, right in ours.outcomes.items())
    return (differ + 2) / ours.scores["count"] ** 2


def _worst_variance(*trials: TrialResult) -> float:
    """Agresti and Caffo's variance, which is unpaired since the worst groups may differ."""
    right, count = np.array([right_and_count(each.scores["worst_group"]) for each in trials]).T
    share = (right + 1) / (count + 2)
    return float(np.sum(share * (1 - share) / (count + 2)))


def _shift_points(trials: Trials) -> list[ShiftPoint]:
    """The baseline's NI and error for each class at each swept value, averaged over seeds."""
    figures = defaultdict(list)
    for (value, method, _), trial in trials.items():
        if method == BASELINE and (shift := trial.metrics.get("ni")):
            for label, each in shift["classes"].items():
                figures[value, label].append((each["ni"], each["error"]))
    means = {key: np.mean(pairs, 0).tolist() for key, pairs in figures.items()}
    return [{"label": key[1], "ni": ni, "error": error} for key, (ni, error) in means.items()]
