"""Units: the rows of one patient, video or site, which must stay on one side of a split."""

import re

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.likeness import first_alike
from dctvision.splits.summary import SplitSummary

_USUAL = re.compile(r"(patient|subject)([ _.-]?id)?", re.IGNORECASE)
_LARGEST_SCENE = 0.2  # Of a group. Larger scenes are too few to fill three sides.


def kept_together(
    data: Dataset, settings: SplitSettings, summary: SplitSummary
) -> dict[str, Array]:
    """For each column that is asked for or has a usual name: each row's unit, as its first row."""
    asked = settings.keep_together
    if "none" in asked:
        if len(asked) > 1:
            raise InputError("--keep-together takes either columns or `none`, not both.")
        return {}
    columns = {name: _numbers(data, name) for name in asked}
    for name in filter(_USUAL.fullmatch, data.column_names):
        if name.lower() in map(str.lower, asked) or (data.column(name) == "").all():
            continue
        numbers = _numbers(data, name)
        if role := _role_on_both_sides(data, settings, numbers):
            summary["notes"].append(f"Each {name} is a {role}, so it can be on several sides.")
        else:
            columns[name] = numbers
    summary["kept_together"] = list(columns)
    summary["notes"] += [f"The images of each {name} stay on one side." for name in columns]
    return columns


def _numbers(data: Dataset, name: str) -> Array:
    """An empty cell ties its row to no other."""
    values = np.strings.strip(data.column(name))
    if (values == "").all():
        raise InputError(f"--keep-together names the column {name!r}, which is empty.")
    return np.where(values == "", np.arange(len(data)), first_alike(values))


def _role_on_both_sides(data: Dataset, settings: SplitSettings, numbers: Array) -> str | None:
    """In face recognition the subject is the class, and a bias may use it as the context."""
    if (numbers == first_alike(data.labels)).all():
        return "class"
    shares_contexts = settings.bias not in (None, "minimum")
    return "context" if shares_contexts and (numbers == first_alike(data.contexts)).all() else None


def small_scenes(scenes: Array, groups: Array) -> Array:
    """Scenes as units, as the frames of one clip are. A large scene falls apart into its rows."""
    scenes, groups = first_alike(scenes), first_alike(groups)
    cells = first_alike(scenes * len(groups) + groups)
    is_large = np.bincount(cells)[cells] > _LARGEST_SCENE * np.bincount(groups)[groups]
    return np.where(np.isin(scenes, scenes[is_large]), np.arange(len(scenes)), scenes)
