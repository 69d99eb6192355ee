"""The two CSV files of an audit: the labels ranked by doubt, and the data without its faults."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dctvision.checks.inspection import Inspection
from dctvision.checks.labels import LabelRanking
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.data.saving import write_manifest
from dctvision.data.spreadsheets import as_text
from dctvision.splits.likeness import first_alike
from dctvision.splits.summary import TRAIN
from dctvision.splits.supplied import sides_of


def clean(found: Inspection) -> tuple[Array, dict[str, int]]:
    """Which rows to keep, and how many go for each reason.

    A judgement of quality only removes training images. Taking the hard ones out of a validation
    or test split would flatter every model.
    """
    sides = sides_of(found.data)
    is_suspect = found.ranking.is_suspect if found.ranking else np.zeros(len(sides), bool)
    best = _best_copies(found, sides, is_suspect)
    faults = {
        "blank": found.blank,
        "copies": ~best,
        "conflicting labels": _are_disputed(found, is_suspect) & (sides == TRAIN),
        "wrong labels": _unless_most(is_suspect, sides == TRAIN, found.data.labels),
        "blurred": found.blurred & (sides == TRAIN),
        "outliers": found.far_out & (sides == TRAIN),
    }
    kept, counts = np.ones(len(sides), bool), {}
    for reason, is_faulty in faults.items():
        counts[reason] = int((kept & is_faulty).sum())
        kept &= ~is_faulty
    return kept, counts


def _unless_most(is_suspect: Array, trains: Array, labels: Array) -> Array:
    """The suspect training rows, except in a class of which half or more are suspect.

    So many suspects more likely mean that the features cannot tell that class apart.
    """
    classes = first_alike(labels)
    suspects, sizes = (np.bincount(classes, each) for each in (is_suspect & trains, trains))
    return is_suspect & trains & (2 * suspects < sizes)[classes]


def _best_copies(found: Inspection, sides: Array, is_suspect: Array) -> Array:
    """A mask of the one copy of each picture to keep.

    A held-out copy comes first. Then comes a trusted label, and being uncropped, sharp and large.
    """
    area = found.headers["size"].prod(1, np.int64)
    order = np.lexsort((-area, found.blurred, found.is_cropped, is_suspect, -sides))
    return np.isin(np.arange(len(sides)), order[first_alike(found.pictures[order])])


def _are_disputed(found: Inspection, is_suspect: Array) -> Array:
    """Rows whose picture has several labels, none of which the ranking rules out."""
    pictures, labels = found.pictures[~is_suspect], found.data.labels[~is_suspect]
    return np.isin(found.pictures, pictures[labels != labels[first_alike(pictures)]])


def write_ranking(data: Dataset, ranking: LabelRanking, file: Path) -> None:
    order = ranking.order()
    table = data.subset(order).table
    columns = {
        "suggested": np.array(list(map(as_text, data.classes)), object)[ranking.suggested[order]],
        "score": (f"{score:.8g}" for score in ranking.scores[order].tolist()),
    }
    write_manifest(
        replace(table, columns={"label": table.columns["label"]}, extras={}), file, columns
    )
