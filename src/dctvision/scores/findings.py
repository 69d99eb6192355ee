"""The comparisons that a verdict may draw on: across a shift, and between groups or classes."""

from collections.abc import Iterable, Sequence

import numpy as np

from dctvision.common.arrays import Array
from dctvision.data.table import INFERRED
from dctvision.scores.accuracy import effect_of, pool_groups, right_and_count
from dctvision.scores.intervals import RISK, drop_limits, measure_gap
from dctvision.scores.results import Gap, Group, GroupSizes, Scores, ShiftGap, WeakSpot


def add_findings(scores: Scores, trained: GroupSizes, val: Scores | None = None) -> Scores:
    """Add the weak spots, and the drop across a shift, to `scores`.

    `val` has the scores of held-out images that are like the training images, if there are any.
    """
    groups, like_training = scores["groups"], val["groups"] if val else []
    scores["weak_spots"] = _weak_spots(groups, effect_of(scores))
    effect = effect_of(scores, val)
    if gap := _context_gap(groups, like_training, trained, effect):
        scores["familiar"], scores["unfamiliar"] = gap["reference"], gap["subject"]
    if gap := gap or _split_gap(groups, like_training, effect):
        scores["shift"] = gap
    return scores


def _context_gap(
    test: Sequence[Group], val: Sequence[Group], trained: GroupSizes, effect: float
) -> ShiftGap | None:
    """The drop from the contexts that are familiar to each class to the unfamiliar ones.

    A context is familiar if the class had at least half as many training images there as in its
    commonest context. If a class was tested in no familiar context, its validation images are used
    instead. Inferred contexts give no result: they were made from what a model sees in the images,
    so they cannot show what misleads it.
    """
    names = {name for sizes in trained.values() for name in sizes} | {g["context"] for g in test}
    if not all(names) or any(str(name).startswith(INFERRED) for name in names):
        return None
    most = {label: max(sizes.values(), default=0) for label, sizes in trained.items()}

    def size(group: Group) -> int:
        return trained.get(group["label"], {}).get(group["context"] or "", 0)

    familiar = [group for group in test if 2 * size(group) >= most.get(group["label"], 0)]
    unfamiliar = [group for group in test if 2 * size(group) < most.get(group["label"], 0)]
    lacking = {group["label"] for group in unfamiliar} - {group["label"] for group in familiar}
    stand_ins = [group for group in val if group["label"] in lacking and size(group)]
    gap = _gap(familiar + stand_ins, unfamiliar, effect)
    return {**gap, "between": "contexts", "uses_validation": bool(stand_ins)} if gap else None


def _split_gap(test: Sequence[Group], val: Sequence[Group], effect: float) -> ShiftGap | None:
    gap = _gap(val, test, effect)
    return {**gap, "between": "splits", "uses_validation": True} if gap else None


def _gap(reference: Sequence[Group], subject: Sequence[Group], effect: float) -> Gap | None:
    sides = reference, subject
    labels = dict.fromkeys(group["label"] for side in sides for group in side)
    number = {label: at for at, label in enumerate(labels)}
    totals = np.zeros((len(sides), len(number), 2), np.int64)
    for total, side in zip(totals, sides, strict=True):
        for group in side:
            total[number[group["label"]]] += right_and_count(group)
    return measure_gap(totals[0], totals[1], effect)


def _weak_spots(groups: Sequence[Group], effect: float) -> list[WeakSpot]:
    """The group and the class that are most surely weak, where that is beyond chance."""
    classes = pool_groups({**group, "context": None} for group in groups)
    sizes = {each["label"]: right_and_count(each) for each in classes}
    found = [
        _weakest(groups, (sizes[group["label"]] for group in groups), effect),
        _weakest(classes, [np.sum(list(sizes.values()), 0)] * len(classes), effect),
    ]
    return [each for each in found if each]


def _weakest(groups: Sequence[Group], wholes: Iterable[Array], effect: float) -> WeakSpot | None:
    """The group that falls most surely below the rest of its whole, if any does.

    The risk of a false finding is divided among all the groups (Bonferroni's correction).
    """
    own = np.array([right_and_count(group) for group in groups])
    rest = np.array(list(wholes)) - own
    tried = np.flatnonzero(rest[:, 1])
    if not len(tried):
        return None
    sides = [(side[tried, 0] / side[tried, 1], side[tried, 1] / effect) for side in (rest, own)]
    low, _ = drop_limits(sides[0], sides[1], RISK / len(tried))
    at = tried[low.argmax()]
    gap = measure_gap(rest[[at]], own[[at]], effect, RISK / len(tried))
    if gap is None or gap["interval"][0] <= 0:
        return None
    return {"label": groups[at]["label"], "context": groups[at]["context"], **gap}
