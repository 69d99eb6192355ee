"""Splitting a data set. The result depends on the seed and the images, not on where they are."""

import numpy as np

from dctvision.base.errors import InputError
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import SPLITS
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.biases import Census, choose_sides
from dctvision.splits.carving import Carving
from dctvision.splits.likeness import Likeness, joined
from dctvision.splits.summary import TEST, TRAIN, VAL, SplitSummary, empty_summary, some_classes
from dctvision.splits.supplied import check_options, supplied_splits, without_leaks
from dctvision.splits.units import kept_together, small_scenes


def check_request(data: Dataset, settings: SplitSettings) -> None:
    """Refuse impossible settings at once, before the slow search for copies."""
    data.require_labels()
    if not settings.is_biased:
        check_options(data, settings)
    if settings.val_like == "test" and settings.val_share == 0:
        raise InputError("--val-like test needs validation images. Leave out --val-share 0.")
    for name in set(settings.keep_together) - {"none"}:
        data.column(name)
    choose_sides(Census(data.counts(), data.classes, data.context_names), settings)


def assign_splits(
    data: Dataset,
    settings: SplitSettings,
    likeness: Likeness | None = None,
    summary: SplitSummary | None = None,
) -> Array:
    """For each row: TRAIN, VAL, TEST or UNUSED.

    Splits that come with the data are kept, unless a bias is asked for.

    Args:
        likeness: What reading the images showed. Copies never land in two splits.
        summary: Where to note what was done.
    """
    check_request(data, settings)
    likeness, summary = likeness or Likeness.of_paths(data), summary or empty_summary()
    columns = kept_together(data, settings, summary)
    if settings.is_biased:
        splits = np.full(len(data), TRAIN, np.int8)
        if data.has_splits:
            summary["notes"].append("The splits that came with the data were set aside.")
    else:
        splits = supplied_splits(data, settings, summary)
        splits = without_leaks(data, splits, likeness.pictures, columns, summary)
    if (splits == VAL).any():
        settings = settings.but(val_share=0)
    if settings.val_share != 0 or settings.is_biased or settings.carves_test or settings.train_size:
        rows = np.flatnonzero(splits == TRAIN)
        rows = rows[likeness.take(rows).shuffled(data.subset(rows), settings.seed)]
        columns = {name: numbers[rows] for name, numbers in columns.items()}
        splits[rows] = _carve(data.subset(rows), settings, likeness.take(rows), columns)
        _note_unvalidated(data, splits, settings, summary)
    return splits


def _carve(
    data: Dataset, settings: SplitSettings, likeness: Likeness, columns: dict[str, Array]
) -> Array:
    carving = Carving(data, settings, likeness.pictures)
    if columns:
        return _carve_by_columns(carving, columns)
    scenes = small_scenes(likeness.scenes, data.groups)
    units = joined(scenes, likeness.pictures)
    if units.max() + 1 < len(np.unique(likeness.pictures)):
        return carving.by_unit(units)
    return carving.by_picture()


def _carve_by_columns(carving: Carving, columns: dict[str, Array]) -> Array:
    try:
        splits = carving.by_unit(joined(*columns.values()))
        for side, name in ((VAL, "validation"), (TEST, "the test set")):
            if carving.wanted[side].any() and side not in splits:
                raise InputError(f"There are too few of them to spare one for {name}.")
    except InputError as error:
        raise InputError(
            f"The images of each {' and '.join(columns)} must stay on one side. {error}"
            " To allow them in several splits, pass --keep-together none."
        ) from None
    return splits


def _note_unvalidated(
    data: Dataset, splits: Array, settings: SplitSettings, summary: SplitSummary
) -> None:
    missing = np.setdiff1d(data.labels[splits == TRAIN], data.labels[splits == VAL])
    if len(missing) and settings.val_share != 0:
        scarce = " or ".join(f"values of {name}" for name in summary["kept_together"])
        summary["notes"].append(
            f"{some_classes([data.classes[label] for label in missing])} too few"
            f" {scarce or 'distinct pictures'} to be validated."
        )


def describe_split(data: Dataset) -> dict[str, Array]:
    """For each split that has images, its (class, context) counts."""
    rows = {name: data.rows_of(name) for name in SPLITS}
    return {name: data.subset(each).counts() for name, each in rows.items() if len(each)}


def dominant_ratios(counts: Array, dominant: Array) -> Array:
    """Each class's count in its `dominant` context over its mean count in the others.

    It is NaN for a class that lacks either.
    """
    ours = np.take_along_axis(counts, dominant[:, None], 1)[:, 0]
    others, how_many = counts.sum(1) - ours, (counts > 0).sum(1) - 1
    valid = (ours > 0) & (others > 0)
    return np.divide(ours * how_many, others, out=np.full(len(counts), np.nan), where=valid)
