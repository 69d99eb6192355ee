"""Splitting data, and saving the split as a manifest."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dctvision.base.errors import InputError
from dctvision.base.files import StrPath, refuse_existing
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.settings.splitting import SplitSettings
from dctvision.splits.assignment import (
    UNUSED,
    assign_splits,
    check_request,
    describe_split,
    dominant_ratios,
    needs_splitting,
)
from dctvision.workflows.common import Data, Result, open_data


@dataclass(frozen=True)
class Split:
    data: Dataset
    columns: dict[str, Iterable[str]] = field(default_factory=dict)
    """More columns for its manifest."""


class Splitter:
    """Splits one data set in any number of ways, looking for duplicates once."""

    def __init__(self, data: Dataset, find_duplicates: bool, threads: int | None = None) -> None:
        self.data, self._threads, self._finds_duplicates = data, threads, find_duplicates
        self.failures: dict[str, str] = {}
        self.clusters: Array | None = None

    def __call__(self, settings: SplitSettings) -> Split:
        settings = SplitSettings.part_of(settings)
        if self._finds_duplicates and self.clusters is None:
            from dctvision.checks.duplicates import fingerprint  # It brings in PyTorch.

            check_request(self.data, settings)  # Before the slow part.
            self._prints = fingerprint(self.data, threads=self._threads, failures=self.failures)
            self.clusters = self._prints.clusters()
        splits = assign_splits(self.data, settings, self.clusters)
        if self.clusters is None:
            return Split(self.data.with_splits(splits))
        return Split(
            self.data.with_splits(splits), {"sha256": self._prints.sha256(splits != UNUSED)}
        )

    def if_needed(self, settings: SplitSettings) -> Split:
        """The data's own splits, where they are all that the settings call for."""
        return self(settings) if needs_splitting(self.data, settings) else Split(self.data)


def split(
    data: Data,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Write a manifest with train, val and test splits. Options are those of `SplitSettings`.

    Returns each split's counts by class and context, and the dominant ratios achieved.
    """
    chosen = SplitSettings.load(settings, **options)
    check_manifest_name(Path(out), overwrite)
    source = open_data(data, chosen).require_labels()
    if not (chosen.bias or chosen.hold_out or len(source.rows_of("test"))):
        chosen = chosen.but(bias="minimum")
    splitter = Splitter(source, chosen.find_duplicates)
    made = splitter(chosen)
    made.data.save(out, **made.columns)
    counts, clusters = describe_split(made.data), splitter.clusters
    return {
        "classes": source.classes,
        "contexts": source.context_names,
        "counts": {name: each.tolist() for name, each in counts.items()},
        "ratios": _ratios(counts) if chosen.bias in ("proportional", "compositional") else {},
        "unused": len(source) - len(made.data),
        "copies": None if clusters is None else len(source) - len(np.unique(clusters)),
        "unreadable": splitter.failures,
    }


def check_manifest_name(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out is {str(out)!r}; a manifest's name should end in .csv.")
    refuse_existing(out, overwrite)


def _ratios(counts: dict[str, Array]) -> dict[str, list[float | None]]:
    """A class's dominant context is the one that stands out, up or down, in training."""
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
