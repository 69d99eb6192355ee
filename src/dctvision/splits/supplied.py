"""Checking the splits that come with the data.

Where two splits share a picture or a unit, train gives way to val, and both give way to test.
"""

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import SPLITS
from dctvision.settings.base import flag
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.summary import TEST, TRAIN, UNUSED, VAL, SplitSummary, some_classes
from dctvision.splits.units import kept_together

_WORDS = {  # For notes: the split's images, the splits that it gives way to, and its purpose.
    TRAIN: ("training", "validation or test", "training"),
    VAL: ("validation", "test", "validation"),
}


def check_options(data: Dataset, settings: SplitSettings) -> None:
    """Refuse options that concern a split which the data already has."""
    has_val, has_test = (bool(len(data.rows_of(name))) for name in ("val", "test"))
    if not len(data.rows_of("train")):
        raise InputError(f"{data.name} has no train split. To make one, pass --bias minimum.")
    idle = {
        "test_share": has_test and settings.test_share is not None,
        "test_size": has_test and settings.test_size,
        "val_share": has_val and (has_test or settings.carves_test) and settings.val_share,
        "val_like": (has_val or has_test) and settings.val_like == "test",
    }
    if option := next((name for name, is_idle in idle.items() if is_idle), None):
        raise InputError(
            f"{flag(option)} cannot act on the splits that come with {data.name}. Leave it out, or"
            " pass --bias minimum to make new splits."
        )


def sides_of(data: Dataset) -> Array:
    """For each row: TRAIN, VAL or TEST."""
    splits = np.full(len(data), TRAIN, np.int8)
    splits[data.rows_of("val")], splits[data.rows_of("test")] = VAL, TEST
    return splits


def units_in_several_splits(data: Dataset) -> dict[str, int]:
    """For each column that is kept together unasked, how many of its values leak."""
    sides, columns = sides_of(data), kept_together(data, SplitSettings())
    return {name: len(set(units[sides != sides[units]])) for name, units in columns.items()}


def supplied_splits(data: Dataset, settings: SplitSettings, summary: SplitSummary) -> Array:
    splits = sides_of(data)
    if settings.val_share and (splits == VAL).any():
        splits[splits == VAL] = TEST
        summary["notes"].append(
            "--val-share takes validation images from training, so the val split that came with"
            " the data serves as the test set."
        )
    return splits


def without_leaks(
    data: Dataset, splits: Array, pictures: Array, columns: dict[str, Array], summary: SplitSummary
) -> Array:
    """Leave out the rows that share a picture, or a value of `columns`, with a later split."""
    kept = splits.copy()
    for column, numbers in [(None, pictures), *columns.items()]:
        latest = np.zeros(numbers.max() + 1, np.int8)
        np.maximum.at(latest, numbers, splits)
        for side in (TRAIN, VAL):
            leaks = (kept == side) & (latest[numbers] > side)
            if count := int(leaks.sum()):
                kept[leaks] = UNUSED
                summary["left_out"][SPLITS[side]] += count
                summary["notes"].append(_leak_note(count, side, column))
    _check_what_is_left(data, splits == TRAIN, kept == TRAIN, summary)
    return kept


def _leak_note(count: int, side: int, column: str | None) -> str:
    ours, theirs, purpose = _WORDS[side]
    if count == 1:
        fault = (
            f"shares its {column} with a {theirs} image"
            if column
            else f"is a copy of a {theirs} picture"
        )
        return f"1 {ours} image {fault}, and is left out of {purpose}."
    fault = (
        f"share their {column} with {theirs} images"
        if column
        else f"are copies of {theirs} pictures"
    )
    return f"{count:,} {ours} images {fault}, and are left out of {purpose}."


def _check_what_is_left(data: Dataset, before: Array, after: Array, summary: SplitSummary) -> None:
    left = np.unique(data.labels[after])
    lost = [data.classes[label] for label in np.setdiff1d(data.labels[before], left)]
    if not lost:
        return
    shared = " or a ".join(["picture", *summary["kept_together"]])
    problem = (
        f"{some_classes(lost)} nothing left to train on: every training image shares a {shared}"
        " with the validation or test split."
    )
    if len(left) < 2:
        raise InputError(f"{problem} Pass --bias minimum to split {data.name} anew.")
    summary["notes"].append(problem)
