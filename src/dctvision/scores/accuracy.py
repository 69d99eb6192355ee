"""Accuracy overall, by class and by group, with the counts and intervals to judge it by."""

from collections.abc import Iterable

import numpy as np

from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.scores.intervals import proportion
from dctvision.scores.results import ClassScores, Confusion, Group, GroupSizes, Scores

LARGE_GROUP = 10  # A smaller group's accuracy is mostly noise.
_MOST_CONFUSIONS = 1000


def score(data: Dataset, predicted: Array, effect: float = 1) -> Scores:
    """Score one prediction per row; -1 marks an image that could not be read."""
    scored = predicted >= 0
    labels, answers = data.labels[scored].astype(np.int64), predicted[scored]
    groups = _groups(data, data.groups[scored], labels == answers, effect)
    classes = _classes(data.classes, labels, answers)
    by_group, sizes = np.array([(each["accuracy"], each["count"]) for each in groups]).T
    overall = proportion(np.sum(labels == answers), len(labels), effect)
    scores: Scores = {
        "accuracy": overall["accuracy"],
        "interval": overall["interval"],
        "count": overall["count"],
        "unscored": int(np.sum(~scored)),
        "chance": _chance(labels, answers, len(data.classes)),
        "macro_f1": float(np.mean([each["f1"] for each in classes.values()])),
        "mean_group_accuracy": float(by_group.mean()),
        "worst_class_accuracy": min(each["recall"] for each in classes.values()),
        "worst_group": groups[np.lexsort((-sizes, by_group))[0]],
        "groups": groups,
        "classes": classes,
        "confusions": _confusions(data.classes, labels, answers),
    }
    if data.context_names:
        large = by_group[sizes >= LARGE_GROUP]
        scores["worst_group_accuracy"] = float(by_group.min())
        scores["worst_large_group_accuracy"] = float(large.min()) if len(large) else None
        scores["tenth_percentile_group_accuracy"] = float(np.quantile(by_group, 0.1))
    return scores


def _groups(data: Dataset, groups: Array, is_right: Array, effect: float) -> list[Group]:
    cells, members, counts = np.unique(groups, return_inverse=True, return_counts=True)
    classes, contexts = data.classes, list[str | None](data.context_names) or [None]
    places = zip(*np.divmod(cells, len(contexts)), strict=True)
    return [
        {"label": classes[label], "context": contexts[context], **proportion(right, count, effect)}
        for (label, context), right, count in zip(
            places, np.bincount(members, is_right).tolist(), counts.tolist(), strict=True
        )
    ]


def _classes(names: list[str], labels: Array, answers: Array) -> dict[str, ClassScores]:
    """Precision, recall and F1 for each class that has images."""
    columns = (labels, answers, labels[labels == answers])
    totals = [np.bincount(each, minlength=len(names)).tolist() for each in columns]
    return {
        name: {
            "count": count,
            "precision": right / said if said else None,
            "recall": right / count,
            "f1": 2 * right / (count + said),
        }
        for name, count, said, right in zip(names, *totals, strict=True)
        if count
    }


def _confusions(names: list[str], labels: Array, answers: Array) -> list[Confusion]:
    pairs, counts = np.unique(
        (labels * len(names) + answers)[labels != answers], return_counts=True
    )
    kept = np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]
    return [
        {"label": names[pair // len(names)], "predicted": names[pair % len(names)], "count": count}
        for pair, count in zip(pairs[kept].tolist(), counts[kept].tolist(), strict=True)
    ]


def _chance(labels: Array, answers: Array, classes: int) -> float:
    """The accuracy of these answers if shuffled, or of a guess if there is only one class."""
    truth, said = (np.bincount(each, minlength=classes) / len(each) for each in (labels, answers))
    return float(truth @ said) if truth.max() < 1 else 1 / classes


def is_above_chance(scores: Scores) -> bool:
    return scores["interval"][0] > chance_of(scores)


def chance_of(scores: Scores) -> float:
    """The accuracy to expect by chance. Runs of 0.1.0 did not record it."""
    return scores.get("chance", 1 / len({group["label"] for group in scores["groups"]}))


def effect_of(*scores: Scores | None) -> float:
    """The largest design effect among these scores. `scores.intervals` explains the term."""
    return max(each["units"]["design_effect"] if each and "units" in each else 1 for each in scores)


def right_and_count(group: Group) -> Array:
    return np.array([round(group["accuracy"] * group["count"]), group["count"]])


def named_counts(data: Dataset) -> GroupSizes:
    """The size of every group that has images."""
    contexts = data.context_names or [""]
    return {
        label: {contexts[k]: int(row[k]) for k in np.flatnonzero(row)}
        for label, row in zip(data.classes, data.counts(), strict=True)
    }


def pool_groups(groups: Iterable[Group], effect: float = 1) -> list[Group]:
    """Add up the images of groups that have the same class and context."""
    totals: dict[tuple[str, str | None], Array] = {}
    for group in groups:
        key = group["label"], group["context"]
        totals[key] = totals.get(key, 0) + right_and_count(group)
    return [
        {"label": label, "context": context, **proportion(right, count, effect)}
        for (label, context), (right, count) in totals.items()
    ]
