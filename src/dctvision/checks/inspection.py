"""Every check of single images, run over a data set, with what they found about each row."""

from typing import Any

import numpy as np

from dctvision.checks.appearance import appearances, are_blank, are_blurred, usual_in_group
from dctvision.checks.crops import find_derived
from dctvision.checks.duplicates import Copies
from dctvision.checks.findings import CopySet, Outlier, Suspect, WrongLabels
from dctvision.checks.headers import read_headers
from dctvision.checks.labels import NEIGHBOURS, LabelRanking, rank_labels
from dctvision.checks.neighbours import Neighbours, directions, nearest
from dctvision.checks.outliers import UNUSUAL, find_outliers
from dctvision.common.arrays import Array
from dctvision.data.dataset import Dataset
from dctvision.splits.likeness import components, first_alike

SHOWN, _RESEMBLED = 12, 3


class Inspection:
    """Runs the checks on readable data. Each of its arrays has an entry for each row.

    Args:
        features: A model's features. Without them, labels are not ranked, nor outliers found.
        options: Those of `thumbnails.measured`.
    """

    def __init__(
        self, data: Dataset, copies: Copies, features: Array | None, seed: int, **options: Any
    ) -> None:
        self.data, self.copies = data, copies
        self.headers, self.has_header = read_headers(data)
        looks = appearances(data, **options)[0]
        self.blank = are_blank(looks, data.groups)
        self.blurred = are_blurred(looks, self.headers["size"], data.groups)
        # Plain copies would crowd each other's neighbours, so only the first of each is searched.
        self._firsts, self._first = np.unique(
            first_alike(copies.likeness.pictures), return_inverse=True
        )
        self._oddness, self.far_out = np.zeros(len(data)), np.zeros(len(data), bool)
        self.ranking: LabelRanking | None = None
        if features is None:
            self._join_derived(looks, None, seed)
            return
        self._find_outliers(features)
        points = directions(features)
        near = nearest(points[self._firsts], NEIGHBOURS, seed)
        self._join_derived(looks, near.rows, seed)
        self._near = Neighbours(self._firsts[near.rows[self._first]], near.similarity[self._first])
        if len(self._firsts) > 1 and len(np.unique(data.labels)) > 1:
            self.ranking = rank_labels(points, data.labels, self._near, self.pictures, seed)

    def _find_outliers(self, features: Array) -> None:
        """Blank and blurred pictures do not count, nor do those of a wholly unusual group."""
        found, is_sound = find_outliers(features[self._firsts]), ~(self.blank | self.blurred)
        self._oddness = found.scores[self._first] * is_sound
        is_odd_group = usual_in_group(self._oddness, self.data.groups) >= UNUSUAL
        self.far_out = found.is_far_out[self._first] & is_sound & ~is_odd_group

    def _join_derived(self, looks: Array, similar: Array | None, seed: int) -> None:
        firsts, first = self._firsts, self._first
        derived = find_derived(looks[firsts], self.data.labels[firsts], similar, seed)
        self.pictures = components(len(firsts), np.stack([derived.parts, derived.wholes]))[first]
        """A number per row, shared by all copies of a picture, cropped and mirrored ones too."""
        self.is_cropped = np.isin(first, derived.parts[derived.is_cropped])
        self._is_mirrored = (
            np.isin(first, derived.parts[derived.is_mirrored]) | self.copies.is_mirrored
        )

    def paths(self, rows: Array) -> list[str]:
        return list(self.data.paths.take(rows))

    def copy_sets(self) -> list[CopySet]:
        """The sets of copies. Those that leak between splits come first."""
        rows = np.flatnonzero(np.bincount(self.pictures)[self.pictures] > 1)
        rows = rows[np.argsort(self.pictures[rows], kind="stable")]
        sets = np.split(rows, np.flatnonzero(np.diff(self.pictures[rows])) + 1) if len(rows) else []
        return sorted(map(self._copy_set, sets), key=lambda each: -len(each["splits"]))

    def _copy_set(self, rows: Array) -> CopySet:
        names = {key: column.used() for key, column in self.data.subset(rows).table.columns.items()}
        changes = {
            "cropped": self.is_cropped[rows].any(),
            "mirrored": self._is_mirrored[rows].any(),
        }
        exact = len(set(self.copies.digests[rows])) == 1
        kind = " and ".join(filter(changes.get, changes)) or ("exact" if exact else "near")
        labels, splits = names.get("label", []), names.get("split", [])
        return CopySet(paths=self.paths(rows), kind=kind, exact=exact, labels=labels, splits=splits)

    def alike_shots(self) -> int:
        likeness = self.copies.likeness
        in_scene, in_picture = (np.bincount(n)[n] for n in (likeness.scenes, likeness.pictures))
        return int((in_scene > in_picture).sum())

    def outliers(self) -> list[Outlier]:
        rows = np.argsort(-self._oddness, kind="stable")[: np.sum(self._oddness >= UNUSUAL)]
        return [
            Outlier(path=path, score=float(self._oddness[row]), is_far_out=bool(self.far_out[row]))
            for row, path in zip(rows, self.paths(rows), strict=True)
        ]

    def wrong_labels(self) -> WrongLabels | None:
        if (ranking := self.ranking) is None:
            return None
        order = ranking.order()
        rows = order[ranking.is_suspect[order]]
        suspects = [self._suspect(ranking, row, at < SHOWN) for at, row in enumerate(rows)]
        return WrongLabels(share=ranking.wrong_share, suspects=suspects, alarm=ranking.alarm)

    def _suspect(self, ranking: LabelRanking, row: int, is_shown: bool) -> Suspect:
        similar = self._near.rows[row]
        similar = similar[self.pictures[similar] != self.pictures[row]][: _RESEMBLED * is_shown]
        return Suspect(
            path=self.data.paths[row],
            label=self.data.classes[self.data.labels[row]],
            suggested=self.data.classes[ranking.suggested[row]],
            score=float(ranking.scores[row]),
            resembles=self.paths(similar),
        )
