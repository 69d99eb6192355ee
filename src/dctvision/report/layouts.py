"""What to show of many classes and groups, so that a page stays readable at any size."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from dctvision.report.phrases import group_name
from dctvision.report.tables import TextTable, percent
from dctvision.scores.accuracy import effect_of, pool_groups
from dctvision.scores.results import ClassScores, Group, GroupSizes, Scores

MOST_RANKED = 10
_MOST_MATRIX_CLASSES = 12
_MOST_GRID = 20, 12  # Classes and contexts.
_LEAST_FILLED = 0.4  # An emptier grid reads worse than a list.


class Ranked(NamedTuple):
    name: str
    group: Group
    trained: int | None


class Grid(NamedTuple):
    """Accuracy by class and context."""

    title: str
    classes: list[str]
    contexts: list[str | None]
    cells: dict[tuple[str, str | None], Group]
    trained: GroupSizes | None


class Matrix(NamedTuple):
    """For each true class, how many of its images got each answer."""

    answers: list[str]
    rows: dict[str, list[int]]


def weakest(groups: Sequence[Group]) -> list[Group]:
    """The worst groups by the top of their intervals, so one unlucky image cannot lead."""
    failing = (group for group in groups if group["accuracy"] < 1)
    return sorted(failing, key=lambda group: group["interval"][1])[:MOST_RANKED]


def weakest_groups(scores: Scores, trained: GroupSizes | None) -> list[Ranked]:
    """The weakest groups, always including the one that scored lowest, however small it is."""
    groups, worst = weakest(scores["groups"]), scores["worst_group"]
    if groups and worst not in groups:
        groups[-1] = worst
    return [Ranked(group_name(group), group, _trained(trained, group)) for group in groups]


def _trained(trained: GroupSizes | None, group: Group) -> int | None:
    if trained is None:
        return None
    sizes = trained.get(group["label"], {})
    return sizes.get(group["context"], 0) if group["context"] else sum(sizes.values())


def weakest_contexts(scores: Scores) -> list[Ranked]:
    """The weakest contexts, or none if each has one class and so is a group already."""
    groups = scores["groups"]
    pooled = pool_groups(({**group, "label": ""} for group in groups), effect_of(scores))
    if not 1 < len(pooled) < len(groups):
        return []
    return [Ranked(str(each["context"]), each, None) for each in weakest(pooled)]


def grid(title: str, groups: Sequence[Group], trained: GroupSizes | None = None) -> Grid | None:
    """A grid of the groups, or None if there are no contexts or it is too large or too empty."""
    classes = list(dict.fromkeys(group["label"] for group in groups))
    contexts = sorted({group["context"] for group in groups}, key=str)
    fits = len(classes) <= _MOST_GRID[0] and len(contexts) <= _MOST_GRID[1]
    if not (contexts[0] and fits and len(groups) >= _LEAST_FILLED * len(classes) * len(contexts)):
        return None
    cells = {(group["label"], group["context"]): group for group in groups}
    return Grid(title, classes, contexts, cells, trained)


def confusion_matrix(scores: Scores) -> Matrix | None:
    """The matrix, or None if there are too many classes for it to be readable."""
    counts = Counter({(c["label"], c["predicted"]): c["count"] for c in scores["confusions"]})
    answers = list(dict.fromkeys([*scores["classes"], *(said for _, said in counts)]))
    if len(answers) > _MOST_MATRIX_CLASSES:
        return None
    for label, each in scores["classes"].items():
        counts[label, label] = round(each["recall"] * each["count"])
    rows = {label: [counts[label, said] for said in answers] for label in scores["classes"]}
    return Matrix(answers, rows)


def confused_pairs(scores: Scores) -> TextTable:
    rows = [
        [
            *(pair["label"], pair["predicted"], f"{pair['count']:,}"),
            percent(pair["count"] / scores["classes"][pair["label"]]["count"]),
        ]
        for pair in scores["confusions"][:MOST_RANKED]
    ]
    return TextTable(
        "Most confused pairs", ["Class", "Taken for", "Images", "% of class"], rows, "", 2
    )


def ranked_classes(scores: Scores) -> list[tuple[str, ClassScores]]:
    return sorted(scores["classes"].items(), key=lambda pair: (pair[1]["f1"], -pair[1]["count"]))
