"""Splitting data, and saving the split as a manifest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dctvision.base.console import notice
from dctvision.base.files import StrPath
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.assignment import (
    assign_splits,
    check_request,
    describe_split,
    dominant_ratios,
)
from dctvision.splits.likeness import Likeness
from dctvision.splits.summary import TRAIN, UNUSED, SplitSummary, empty_summary
from dctvision.workflows.common import Data, open_data
from dctvision.workflows.outputs import claim_file

if TYPE_CHECKING:
    from dctvision.checks.duplicates import Copies


@dataclass(frozen=True)
class Split:
    data: Dataset
    rows: Array
    """Which of the original rows it holds."""
    summary: SplitSummary


class SplitResult(SplitSummary):
    classes: list[str]
    contexts: list[str]
    counts: dict[str, list[list[int]]]
    """For each split, the images of each class in each context."""
    ratios: dict[str, list[float | None]]
    """For each split, each class's dominant context against its others."""
    unused: int
    copies: int | None
    unreadable: dict[str, str]


class Splitter:
    """Splits one data set in many ways, but looks for copies and prints each note only once."""

    def __init__(self, data: Dataset, find_duplicates: bool, threads: int | None = None) -> None:
        self.data, self._threads, self._finds_duplicates = data, threads, find_duplicates
        self.failures: dict[str, str] = {}
        self.copies: Copies | None = None
        self._said: set[str] = set()

    def __call__(self, settings: SplitSettings) -> Split:
        settings, summary = SplitSettings.part_of(settings), empty_summary()
        copies = self._find_copies(settings)
        splits = assign_splits(self.data, settings, copies.likeness if copies else None, summary)
        for note in summary["notes"]:
            if note not in self._said:
                notice(note)
        self._said.update(summary["notes"])
        return Split(self.data.with_splits(splits), np.flatnonzero(splits != UNUSED), summary)

    def most_train_size(self, settings: SplitSettings) -> int:
        """The largest `train_size` that these settings allow. It counts each picture once."""
        settings = SplitSettings.part_of(settings).but(train_size=None)
        copies = self._find_copies(settings)
        likeness = copies.likeness if copies else Likeness.of_paths(self.data)
        in_train = assign_splits(self.data, settings, likeness) == TRAIN
        return len(np.unique(likeness.pictures[in_train]))

    def _find_copies(self, settings: SplitSettings) -> "Copies | None":
        if not (self._finds_duplicates and settings.find_duplicates):
            return None
        if self.copies is None:
            check_request(self.data, settings)  # Refuse bad settings before the slow part.
            from dctvision.checks.duplicates import find_copies  # It brings in PyTorch.

            self.copies = find_copies(self.data, threads=self._threads, failures=self.failures)
        return self.copies


def split(
    data: Data,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> SplitResult:
    """Write a manifest with train, val and test splits. Options are those of `SplitSettings`.

    Returns each split's counts by class and context, and the dominant ratios achieved.
    """
    chosen = SplitSettings.load(settings, **options)
    source = open_data(data, chosen).require_classes()
    file = claim_file(out, overwrite, [source, settings], ".csv")
    has_test = chosen.is_biased or chosen.carves_test or len(source.rows_of("test"))
    if not has_test and chosen.test_share != 0:
        chosen = chosen.but(bias="minimum")
    splitter = Splitter(source, chosen.find_duplicates)
    made = splitter(chosen)
    counts, copies = describe_split(made.data), splitter.copies
    made.data.save(file, **{"sha256": copies.sha256(made.rows)} if copies else {})
    return {
        "classes": source.classes,
        "contexts": source.context_names,
        "counts": {name: each.tolist() for name, each in counts.items()},
        "ratios": _ratios(counts) if chosen.bias in ("proportional", "compositional") else {},
        "unused": len(source) - len(made.data),
        "copies": len(source) - len(np.unique(copies.likeness.pictures)) if copies else None,
        "unreadable": splitter.failures,
        **made.summary,
    }


def _ratios(counts: dict[str, Array]) -> dict[str, list[float | None]]:
    """Each class's ratio of its dominant context to its others, in each split.

    The dominant context is the one whose size in training stands out, whether large or small.
    """
    first = _odd_one_out(counts["train"])
    if "test" in counts:
        is_even = np.isclose(np.nan_to_num(dominant_ratios(counts["train"], first), nan=1), 1)
        first = np.where(is_even, _odd_one_out(counts["test"]), first)
    ratios = {}
    for name, each in counts.items():
        is_there = np.take_along_axis(each, first[:, None], 1)[:, 0] > 0
        achieved = dominant_ratios(each, np.where(is_there, first, _odd_one_out(each)))
        ratios[name] = [None if np.isnan(ratio) else float(ratio) for ratio in achieved]
    return ratios


def _odd_one_out(counts: Array) -> Array:
    mean = counts.sum(1, keepdims=True) / (counts > 0).sum(1, keepdims=True).clip(1)
    return np.where(counts > 0, np.abs(counts - mean) + 1e-6 * counts, -1).argmax(1)
