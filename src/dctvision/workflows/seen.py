"""Which images a run has already seen, even if they have since been moved or saved again."""

from dataclasses import replace

import numpy as np

from dctvision.base.console import notice
from dctvision.checks.duplicates import find_copies
from dctvision.checks.lookalikes import ALTERATIONS, find_altered, find_lookalikes
from dctvision.checks.thumbnails import thumbnails
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.table import joined
from dctvision.loading.identity import digests
from dctvision.splits.likeness import components
from dctvision.training.run import Run

NEW = ""


def earlier_uses(run: Run, data: Dataset, threads: int | None) -> Array:
    """For each row, `train` or `val` if the run used its picture there, or else `NEW`.

    An identical file is always recognised. A picture that was saved again is recognised as long as
    the run's own file is unchanged. The run's test images need no such check, as they had it when
    the run was split.
    """
    own, recorded, found = run.data(), run.digests(), digests(data)
    splits = own.column("split") if own.has_splits else np.full(len(own), "train")
    if "sha256" not in own.column_names and (recorded == b"").any():
        notice("This run did not record its images, and some have gone, so those count as new.")
    uses, strangers = np.full(len(data), NEW, object), ~np.isin(found, recorded) & (found != b"")
    for split in ("val", "train"):
        uses[np.isin(found, recorded[splits == split]) & (found != b"")] = split
    if run.settings.find_duplicates and strangers.any():
        is_there = (splits != "test") & (recorded != b"") & (digests(own) == recorded)
        ours, theirs = _pictures(own.subset(is_there), data.subset(strangers), threads)
        for split in ("val", "train"):
            is_copy = np.isin(theirs, ours[splits[is_there] == split])
            uses[np.flatnonzero(strangers)[is_copy]] = split
    return uses


def _pictures(own: Dataset, other: Dataset, threads: int | None) -> list[Array]:
    """For each of the two data sets, a number for each row. Copies share a number.

    The cache holds each set's thumbnails separately, so only likely copies are searched together.
    """
    pictures = -1 - np.arange(len(own) + len(other))
    if len(own):
        suspects = _suspects(own, other, threads)
        parts = own.subset(suspects[: len(own)]), other.subset(suspects[len(own) :])
        if suspects.any():
            pictures[suspects] = find_copies(_together(*parts), threads=threads).likeness.pictures
    return np.split(pictures, [len(own)])


def _suspects(own: Dataset, other: Dataset, threads: int | None) -> Array:
    """A mask over the rows of both data sets: those that look like a row of the other."""
    found = [thumbnails(each, threads=threads) for each in (own, other)]
    small, readable = map(np.concatenate, zip(*found, strict=True))
    rows = np.flatnonzero(readable)
    altered = (find_altered(small[rows], name) for name in ALTERATIONS)
    links = [find_lookalikes(small[rows]).similar, *altered]
    sets = components(len(small), *(rows[pairs] for pairs in links))
    return np.isin(sets, np.intersect1d(sets[: len(own)], sets[len(own) :]))


def _together(own: Dataset, other: Dataset) -> Dataset:
    table, both = joined([own.table, other.table]), Dataset(other)
    both.table = replace(table, paths=replace(table.paths, held=other.paths.held))
    return both
