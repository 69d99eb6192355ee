"""Units: the rows of one patient, video or site, which must all go into the same split."""

import re

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.likeness import first_alike, joined
from dctvision.splits.summary import SplitSummary, empty_summary

_USUAL = re.compile(r"(patient|subject)([ _.-]?id)?", re.IGNORECASE)
_LARGEST_SCENE = 0.2  # As a share of a group. Larger scenes are too few to fill three splits.


def kept_together(
    data: Dataset, settings: SplitSettings, summary: SplitSummary | None = None
) -> dict[str, Array]:
    """The columns that were asked for or have a usual name, with each row's unit in each.

    A unit is numbered by its first row.
    """
    asked, summary = settings.keep_together, summary or empty_summary()
    if "none" in asked:
        if len(asked) > 1:
            raise InputError("--keep-together takes either columns or `none`, not both.")
        return {}
    columns = {name: _numbers(data, name) for name in map(data.column_called, asked)}
    for name in filter(_USUAL.fullmatch, data.column_names):
        if name in columns or (data.column(name) == "").all():
            continue
        numbers = _numbers(data, name)
        if role := _role_on_both_sides(data, settings, numbers):
            summary["notes"].append(f"Each {name} is a {role}, so it can be in several splits.")
        else:
            columns[name] = numbers
    summary["kept_together"] = list(columns)
    summary["notes"] += [f"The images of each {name} stay on one side." for name in columns]
    return columns


def units_by_column(data: Dataset, settings: SplitSettings) -> dict[str, Array]:
    """Like `kept_together`, for a part of the data or for new data, which may lack a column."""
    asked = [name for name in settings.keep_together if name == "none" or is_filled(data, name)]
    return kept_together(data, SplitSettings.part_of(settings).but(keep_together=asked))


def is_filled(data: Dataset, name: str) -> bool:
    """Whether the data has this column, with a value in some row."""
    is_there = name.lower() in map(str.lower, data.column_names)
    return is_there and bool((np.strings.strip(data.column(name)) != "").any())


def units_for_folds(data: Dataset, settings: SplitSettings) -> Array | None:
    """A number for each row's unit, for cross-validation. None if no column is kept together.

    A class that lies within one unit is divided anyway. If it were held out whole, the other folds
    could teach nothing about it.
    """
    if not (columns := units_by_column(data, settings)):
        return None
    units = first_alike(joined(*columns.values()))
    is_spread = np.isin(data.labels, data.labels[units != units[first_alike(data.labels)]])
    return np.where(is_spread, units, len(data) + np.arange(len(data)))


def _numbers(data: Dataset, name: str) -> Array:
    """An empty cell ties its row to no other."""
    values = np.strings.strip(data.column(name))
    if (values == "").all():
        raise InputError(f"--keep-together names the column {name!r}, which is empty.")
    return np.where(values == "", np.arange(len(data)), first_alike(values))


def _role_on_both_sides(data: Dataset, settings: SplitSettings, numbers: Array) -> str | None:
    """The role that obliges a column to be in several splits, if it has one.

    In face recognition the subject is the class, and a bias may use the subject as the context.
    """
    if (numbers == first_alike(data.labels)).all():
        return "class"
    shares_contexts = settings.bias not in (None, "minimum")
    return "context" if shares_contexts and (numbers == first_alike(data.contexts)).all() else None


def small_scenes(scenes: Array, groups: Array) -> Array:
    """A unit for each small scene, such as a clip's frames. A large scene's rows stay apart."""
    scenes, groups = first_alike(scenes), first_alike(groups)
    cells = first_alike(scenes * len(groups) + groups)
    is_large = np.bincount(cells)[cells] > _LARGEST_SCENE * np.bincount(groups)[groups]
    return np.where(np.isin(scenes, scenes[is_large]), np.arange(len(scenes)), scenes)
